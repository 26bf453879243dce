"""The scripted model as an ordinary checkpoint, for an engine without hooks. See docs/closed-engines.md."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .wire import Json, Unsupported, encode

_DECLINED = 3


@contextmanager
def exported(op: str, request: Json, *, draft: bool = False) -> Iterator[Path]:
    """A temporary folder with the checkpoint of the request's model, or of its `draft` model.

    Raises `Unsupported` if there can be none.
    """
    with tempfile.TemporaryDirectory(prefix="logitmus-") as folder:
        command = [_program(), "export-model", "-", "--out", folder]
        command += ["--draft"] if draft else []
        line = encode({"id": "0", "op": op} | request)
        export = subprocess.run(command, input=line, capture_output=True, encoding="utf-8", check=False)
        cause = export.stderr.strip().removeprefix("logitmus: ")
        if export.returncode == _DECLINED:
            raise Unsupported("draft" if draft else "model", cause)
        if export.returncode != 0:
            raise RuntimeError(f"export-model ended with status {export.returncode}: {cause}")
        yield Path(folder)


def _program() -> str:
    """Under pytest no runner sets LOGITMUS_BIN, and the environment may not be activated."""
    installed = shutil.which("logitmus", path=sysconfig.get_path("scripts"))
    return os.environ.get("LOGITMUS_BIN") or installed or "logitmus"
