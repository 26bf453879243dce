"""Times a peer's traversal of a tree."""

import time
from collections.abc import Callable, Sequence
from typing import Any


def timed(calls: Sequence[tuple[Callable[..., Any], Sequence[Any]]]) -> Callable[[], list[float]]:
    """A round that makes these calls, which are listed beforehand so that only the peer's work counts."""

    def traverse() -> list[float]:
        started = time.perf_counter()
        for call, arguments in calls:
            call(*arguments)
        return [time.perf_counter() - started]

    return traverse
