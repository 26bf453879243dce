"""A command that runs one test again, from where this run was started and in the same way."""

import functools
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest


def pytest_command(test: pytest.Function, name: str, *flags: str) -> str:
    config = test.config
    plugins = [word for plugin in config.getoption("plugins") for word in ("-p", plugin)]
    settings = ["-c", str(file)] if (file := config.getoption("inifilename")) else []
    path = os.path.relpath(test.path, config.invocation_params.dir)
    return shlex.join([*_program(), *plugins, *settings, f"{path}::{name}", *flags])


@functools.cache
def _program() -> list[str]:
    # `python -m pytest` also puts the present folder on the path, which the tests may rely on.
    program, *words = sys.argv[:1] if Path(sys.argv[0]).stem == "pytest" else [sys.executable, "-m", "pytest"]
    name = Path(program).name
    return [name if shutil.which(name) == program else program, *words]
