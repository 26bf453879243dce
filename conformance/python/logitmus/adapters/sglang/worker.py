"""A process for each engine. SGLang keeps its settings in globals, and an error in its scheduler ends it."""

import multiprocessing
import os
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from logitmus import Json, Refused, Unsupported

from .environment import DEVICE

# A fork spares the child SGLang's imports, which take longer than its start. CUDA does not survive one.
_PROCESSES: Any = multiprocessing.get_context("fork" if DEVICE == "cpu" else "spawn")


class Crash(Exception):
    """An error after which the engine answers nothing more."""


class Worker:
    """Holds what `start` returns, and starts again after a crash."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start
        self._running: tuple[BaseProcess, Connection] | None = None

    def call(self, operation: Callable[[Any, Json], Json], request: Json) -> Json:
        if self._running is None:
            ours, theirs = _PROCESSES.Pipe()
            process = _PROCESSES.Process(target=_serve, args=(self._start, theirs, ours))
            process.start()
            theirs.close()
            self._running = process, ours
        process, connection = self._running
        try:
            connection.send((operation, request))
            failure, value = connection.recv()
        except (EOFError, ConnectionError):
            process.join()
            failure, value = Crash, [f"the engine's process ended with status {process.exitcode}"]
        if failure is Crash:
            self.close()
        if failure:
            raise failure(*value)
        result: Json = value
        return result

    def close(self) -> None:
        if self._running is not None:
            process, connection = self._running
            self._running = None
            process.kill()
            process.join()
            connection.close()


def _serve(start: Callable[[], Any], connection: Connection, parents_end: Connection) -> None:
    parents_end.close()
    try:
        engine = start()
        while True:
            connection.send(_outcome(engine, *connection.recv()))
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    # The engine's threads never end.
    os._exit(1)


def _outcome(engine: Any, operation: Callable[[Any, Json], Json], request: Json) -> tuple[type | None, Any]:
    """A result, or an exception as a type and arguments, since not every one can be pickled."""
    try:
        return None, operation(engine, request)
    except Unsupported as cause:
        return Unsupported, [cause.field, str(cause)]
    except Refused as cause:
        return Refused, [str(cause)]
    except Exception as cause:
        traceback.print_exc()
        if isinstance(cause, Crash) or type(cause).__module__ == "builtins":
            return type(cause), [str(cause)]
        return RuntimeError, [f"{type(cause).__name__}: {cause}"]
