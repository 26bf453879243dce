"""`trials`, in a project such as examples/pytest."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

# pytester forgets the modules that a run imports, and these can be loaded only once.
pytest.importorskip("logitmus.pytest_cases", exc_type=ImportError)
pytest_plugins = ["pytester"]

KIT = Path(__file__).parents[1]
PLUGIN = ("-p", "logitmus.pytest_plugin")
NARROW = "mask/apply/logits-wider-than-the-mask"
PLAIN = "mask/apply/one-word"
STRIDED = "mask/apply/strided-masks"


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(KIT))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    shutil.copytree(KIT.parents[1] / "examples/pytest", pytester.path / "a folder")
    return Project(pytester)


class Project:
    def __init__(self, pytester):
        self.pytester, self.folder = pytester, pytester.path / "a folder"

    def write(self, kernel="apply_mask", arguments="", cases=(NARROW, PLAIN, STRIDED), head=""):
        """The example, with another kernel or other arguments."""
        text = (self.folder / "test_apply_mask.py").read_text()
        text = text.replace("from my_kernels import apply_mask", "import my_kernels\n" + head)
        text = text.replace(
            "    apply_mask(", f"    ({kernel})(" if " " in kernel else f"    my_kernels.{kernel}("
        )
        (self.folder / "test_it.py").write_text(text.replace('"mask/apply/*"', f"{list(cases)}, {arguments}"))

    def run(self, *words, **outcomes):
        result = self.pytester.runpytest_inprocess(*PLUGIN, "-rsx", "a folder/test_it.py", *words)
        result.assert_outcomes(**outcomes)
        return result.stdout.str()


def test_the_example_s_right_kernel_passes_and_the_other_has_its_known_bug(project):
    cases = ("-k", "wider-than-the-mask or one-word")
    result = project.pytester.runpytest_inprocess(*PLUGIN, "a folder", *cases)
    result.assert_outcomes(passed=3, xfailed=1)


def test_a_failure_ends_with_a_command_that_repeats_it(project):
    project.write("apply_mask_with_a_bug")
    text = project.run(passed=1, skipped=1, failed=1)
    assert "the adapter does not drive mask_words" in text
    failure, command = re.search(r"(FAIL mask/.*  repeat: )([^\n]*)\n===", text, re.DOTALL).groups()
    assert failure.startswith(f"FAIL {NARROW}   rule mask.bans-unset-bits")
    again = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert again.returncode == 1
    assert failure in again.stdout
    assert "collected 1 item" in again.stdout
    project.run("-k", PLAIN, passed=1, deselected=2)


def test_a_baseline_is_written_and_then_gates(project):
    file, baseline = project.folder / "b.toml", "baseline='b.toml'"
    project.write("apply_mask_with_a_bug", baseline)
    assert "'a folder/test_it.py::test_apply_mask' --logitmus-write-baseline" in project.run(failed=1)
    assert f"NO BUG for {NARROW}" in project.run("--logitmus-write-baseline", passed=1)
    named = file.read_text().replace("bugs = []", 'bugs = ["a"]') + '[bugs.a]\ntitle = "Short loop"\n'
    file.write_text(named)
    assert "known failure: Short loop" in project.run(passed=2, skipped=1, xfailed=1)

    project.write("apply_mask", baseline)
    assert f"UNEXPECTED PASS {NARROW}" in project.run(passed=2, skipped=1, failed=1)
    project.write("lambda *_: None", baseline, [PLAIN])
    file.write_text(named + '[failures."mask/gone"]\n')
    text = project.run(failed=2)
    assert "NEW FAILURE" in text
    assert "names cases that do not exist: mask/gone" in text


def test_an_exception_shows_its_traceback(project):
    project.write("lambda *_: 1 / 0", cases=[PLAIN])
    text = project.run(failed=1)
    assert re.search(r'test_it.py", line \d+, in <lambda>\n.*1 / 0', text)
    assert f"ERROR {PLAIN}\n  ZeroDivisionError: division by zero\n  repeat: " in text


@pytest.mark.parametrize("flags", [[], ["--logitmus-write-baseline"]])
def test_ctrl_c_ends_the_run_and_writes_nothing(project, flags):
    calls = project.folder / "calls"
    kernel = f"lambda *_: (Path({str(calls)!r}).mkdir(), signal.raise_signal(signal.SIGINT))"
    project.write(kernel, "baseline='b.toml'" * len(flags), head="import signal\nfrom pathlib import Path")
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        run = project.pytester.inline_run(*PLUGIN, "a folder/test_it.py", *flags, no_reraise_ctrlc=True)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert run.ret == pytest.ExitCode.INTERRUPTED
    assert run.countoutcomes()[2] == 0
    assert calls.exists()
    assert not (project.folder / "b.toml").exists()


def test_profiles_filters_and_lazy_adapters(project):
    (project.folder / "mine.json").write_text(
        '{"format": 1, "name": "mine", "process": {"top_k_ties": "cut"}}'
    )
    (project.folder / "test_it.py").write_text("""
from logitmus import Adapter, oracle, trials

def cutting():
    adapter = Adapter("cutting", "1")
    register = adapter.op("process", fields=["logits", "histories", "processors"], kinds=["top_k"])
    register(lambda request: oracle(request | {"op": "process"}, profile="a folder/mine.json"))
    return adapter

test_own = trials(cutting, filter="process/top-k/tie-at-the-cut", profile="mine.json")
test_reference = trials(cutting, filter="process/top-k/tie-at-the-cut")
test_unknown = trials(cutting, filter="process/top-k/tie-at-the-cut", profile="referense")
test_misspelt = trials(cutting, filter="proces/*")
test_large = trials(lambda: 1 / 0, filter="beam/limits/4095-prompts")
""")
    text = project.run(passed=1, failed=3, skipped=1)
    for part in (
        "::test_reference[",
        "did you mean `reference`",
        "no case matches 'proces/*'",
        "need --logitmus-scale",
    ):
        assert part in text
    assert "ZeroDivisionError" in project.run("--logitmus-scale", "-k", "large", failed=1, deselected=4)


def test_without_the_plugin_the_test_is_an_error(project):
    project.pytester.runpytest_inprocess("a folder/test_apply_mask.py").assert_outcomes(errors=1)


def test_another_project_loads_only_the_hooks(pytester):
    pytester.makepyfile("""
        import sys
        def test_modules():
            ours = {name for name in sys.modules if name.startswith(("logitmus", "numpy"))}
            assert ours == {"logitmus", "logitmus.pytest_plugin"}
    """)
    environment = os.environ | {"PYTHONPATH": str(KIT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([sys.executable, "-m", "pytest", *PLUGIN], env=environment, check=True)
