"""The hash behind seeded rows and the test model's echoes."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

WORD = 0xFFFFFFFF

_Words = TypeVar("_Words", int, NDArray[np.uint32])


def mix(value: _Words) -> _Words:
    """MurmurHash3's 32-bit finaliser."""
    mixed: Any = (value ^ value >> 16) * 0x85EBCA6B & WORD
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35 & WORD
    result: _Words = mixed ^ mixed >> 16
    return result
