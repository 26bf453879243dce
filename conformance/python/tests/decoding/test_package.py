"""The stubs, the manual's example, and the package without its native module."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[4]


def python(*words):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "conformance/python")}
    done = subprocess.run([sys.executable, *words], cwd=ROOT, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_stubs_match_the_module(tmp_path):
    # PyO3 adds this name to every module.
    (allowed := tmp_path / "allowed.txt").write_text("logitmus._native.__all__")
    options = ["--mypy-config-file", "pyproject.toml", "--allowlist", allowed]
    status, output = python("-m", "mypy.stubtest", *options, "logitmus._native")
    assert status == 0, output


def test_the_examples_of_the_manual_print_what_they_say():
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    said = re.findall(r"print\(.*\)  # (.*)", code)
    assert said
    assert python("-c", code) == (0, "".join(line + "\n" for line in said))


def test_the_kit_needs_no_native_module():
    code = "import sys; sys.modules['logitmus._native'] = None; from logitmus import Adapter; print('kit')"
    status, output = python("-c", code + "; from logitmus import BeamStepper")
    assert (status, output.split()[0]) == (1, "kit")
    assert "ImportError: this copy of logitmus has no native module" in output
