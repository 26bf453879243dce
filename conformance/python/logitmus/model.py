"""The scripted model, equal bit for bit to common/src/model.rs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import prompted
from .hashing import WORD, mix
from .wire import Json, Unsupported, array

_GOLDEN = 0x9E3779B9


class Script:
    """The `model` of a request: a table from a whole history, prompt included, to a row of logits.

    The table stands in for weights, which an engine never checks. So one that is malformed is
    `Unsupported`: to refuse it would pass a case that the engine never saw.
    """

    def __init__(self, model: Json) -> None:
        self.vocab_size: int = model["vocab_size"]
        rows = model.get("rows", [])
        self._rows = {tuple(row["history"]): row["logits"] for row in rows}
        self._default: list[Any] | Json = model.get("default", {"fill": 0})
        if len(self._rows) < len(rows):
            raise Unsupported("model.rows", "two rows have one history")
        if not all(map(self._fits, [self._default, *self._rows.values()])):
            raise Unsupported("model", f"a row does not give one value to each of {self.vocab_size} tokens")

    def logits(self, history: Sequence[int]) -> NDArray[np.float32]:
        """The row that follows a history."""
        row = self._rows.get(tuple(history), self._default)
        if isinstance(row, list):
            return array("model", row, np.float32)
        if "seed" in row:
            return _seeded_row(history_hash(row["seed"], history), self.vocab_size)
        if "prompted" in row:
            return prompted.prompted_row(row.get("role", "target"), history, self.vocab_size)
        logits = np.full(self.vocab_size, float(row["fill"]), np.float32)
        for token, value in row.get("set", []):
            logits[token] = float(value)
        return logits

    def _fits(self, row: list[Any] | Json) -> bool:
        if isinstance(row, list):
            return len(row) == self.vocab_size
        if "prompted" in row:
            if row["prompted"] != prompted.VERSION or row.get("role", "target") not in prompted.GAINS:
                raise Unsupported("model", f"the kit has no test model {row}")
            return self.vocab_size >= prompted.VOCAB_SIZE
        tokens = [token for token, _ in row.get("set", [])]
        return len(set(tokens)) == len(tokens) and max(tokens, default=0) < self.vocab_size


def history_hash(seed: int, history: Sequence[int]) -> int:
    """The hash that a seeded row is drawn from."""
    state = mix(seed)
    for token in history:
        state = mix(((state ^ int(token)) + _GOLDEN) & WORD)
    return state


def _seeded_row(state: int, vocab_size: int) -> NDArray[np.float32]:
    tokens = np.arange(vocab_size, dtype=np.uint32)
    draws = mix(np.uint32(state) ^ tokens * np.uint32(_GOLDEN)) >> 8 | 1
    # The bits of a float are a piecewise-linear logarithm of it.
    steps = (np.float32(1 << 24).view(np.uint32) - draws.astype(np.float32).view(np.uint32)) >> 15
    logits: NDArray[np.float32] = steps.astype(np.float32) / np.float32(256)
    return (logits.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
