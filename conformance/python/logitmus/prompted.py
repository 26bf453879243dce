"""The test model's closed form, equal bit for bit to common/src/prompted. See docs/spec/test-model.md."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .hashing import mix

VERSION = 1
VOCAB_SIZE = 448
# The gain of each track, from the end of the prompt backwards.
GAINS = {"target": [20, 19, 18, 16, 0], "draft": [12, 0, 0, 0, 20]}

_STEPS = 40
_ECHO_LAGS = [0, 1, 4]
_KEYS = range(288, 292)
_FIRST_CUE = 293
_BYTES = {*b"\n\xff", *range(0x20, 0x7F), *"é€😀".encode()} - {*b"#$%&;^`|~"}
_SPEAKABLE = [*sorted(_BYTES), *range(256, 287)]
_NAMED = {token: token for token in _SPEAKABLE} | dict(enumerate(_SPEAKABLE, _FIRST_CUE))


def prompted_row(role: str, history: Sequence[int], vocab_size: int) -> NDArray[np.float32]:
    """The logits that follow a history, prompt included."""
    back = dict(enumerate(int(token) for token in reversed(history)))
    speakable = np.array(_SPEAKABLE, np.uint32)
    row = np.full(vocab_size, -64, np.float32)
    row[speakable] = -16
    for track, gain in enumerate(GAINS[role], 1):
        if (token := back.get(track * _STEPS - 1)) in _NAMED:
            row[_NAMED[token]] += gain
    if keys := set(back.values()).intersection(_KEYS):
        row[ord("1") + _KEYS.index(max(keys))] += 4
    for lag in _ECHO_LAGS:
        if (earlier := back.get(lag, -1)) in _SPEAKABLE:
            row[speakable] += (mix(np.uint32(lag << 20 | earlier << 10) | speakable) & 1) / 4
    return row
