"""Keeps the protocol's two streams away from the engine."""

import functools
import os
import sys
from typing import BinaryIO


@functools.cache
def reserve_stdio() -> tuple[BinaryIO, BinaryIO]:
    """Takes standard input and output for the protocol, and returns them.

    From here on, whatever the process prints goes to standard error, from native code and child processes
    too, and whatever reads standard input finds it empty. `Adapter.serve` calls this. Call it earlier if
    the engine prints while it is imported.
    """
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as empty:
        os.dup2(empty.fileno(), 0)
    os.dup2(2, 1)
    # Flushing only now sends what was printed earlier, and is still buffered, to standard error as well.
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return requests, replies
