"""The command of the wheel, which runs inside Python. scripts/wheel-check tests its installed script."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("logitmus._native")

KIT = Path(__file__).parents[1]
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


def start(*words, python=()):
    return subprocess.Popen(
        [sys.executable, *python, "-m", "logitmus", *words],
        env=os.environ | {"PYTHONPATH": str(KIT)},
        # A shell's background job would inherit that Ctrl-C is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **PIPES,
    )


def test_it_has_its_own_name_and_imports_no_numpy():
    command = start("run", "--no-such-flag", python=["-X", "importtime"])
    _, errors = command.communicate()
    assert command.returncode == 2
    assert b"Usage: logitmus run" in errors
    assert b"logitmus._native" in errors
    assert b"numpy" not in errors


def test_an_argument_need_not_be_utf_8(tmp_path):
    profile = os.fsencode(tmp_path) + b"/\xff.json"
    shutil.copy(KIT.parents[1] / "fixtures/profiles/reference.json", profile)
    command = start("vocabulary", profile)
    _, errors = command.communicate()
    assert command.returncode == 2
    assert b"okenizer" in errors


def test_a_closed_pipe_ends_it_quietly():
    with start("serve", "--backend", "oracle") as command:
        command.stdout.close()
        command.stdin.write(b"{}\n")
        command.stdin.close()
        assert (command.stderr.read(), command.wait()) == (b"", 2)


def test_ctrl_c_ends_it_at_once():
    with start("serve", "--backend", "oracle") as command:
        command.stdin.write(b"{}\n")
        command.stdin.flush()
        assert b"rejected" in command.stdout.readline()
        command.send_signal(signal.SIGINT)
        assert command.wait(timeout=30) == -signal.SIGINT


def test_the_kit_needs_no_native_module():
    code = "import sys; sys.modules['logitmus._native'] = None; from logitmus import *; Adapter('a', '1')"
    subprocess.run([sys.executable, "-c", code], cwd=KIT, check=True)
