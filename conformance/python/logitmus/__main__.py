"""The `logitmus` command of the wheel. It is Rust code, and gets the process as a Rust program would."""

import os
import signal
import sys

from . import _native


def main() -> int:
    _undo_python_signals()
    _open_standard_streams()
    return _native.command(["logitmus", *sys.argv[1:]], _program())


def _undo_python_signals() -> None:
    # Python's handler would only take note of Ctrl-C, until the command returns.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # An adapter would inherit that Python ignores this one.
    if hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)


def _open_standard_streams() -> None:
    """Otherwise a report could get the descriptor of a closed stream, and all that is printed to it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _program() -> str | None:
    """The script that starts this command, for an adapter's LOGITMUS_BIN."""
    if __name__ != "__main__":
        return os.path.abspath(sys.argv[0])
    import shutil
    import sysconfig

    return shutil.which("logitmus", path=sysconfig.get_path("scripts"))


if __name__ == "__main__":
    sys.exit(main())
