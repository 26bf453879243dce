"""A `Guide`, and the one thing that it leaves to its caller: whether EOS has come."""

import numpy as np
from numpy.typing import NDArray
from outlines_core import Guide
from outlines_core.kernels.numpy import allocate_token_bitmask, fill_next_token_bitmask

from logitmus import Json, Refused, Unsupported

from .index import EXTRA_TOKENS, new_index


class Matcher:
    def __init__(self, request: Json, max_rollback: int) -> None:
        self._guide = Guide(new_index(request), max_rollback)
        self._vocab_size: int = request["vocab_size"]
        self._eos: list[int] = request["eos"]
        self._has_ended = False

    def accept(self, token: int) -> bool:
        if token in self._eos and not self._has_ended:
            # A guide's mask has EOS, but it never advances on one.
            self._has_ended = self._guide.is_finished()
            return self._has_ended
        return self.advance(token)

    def advance(self, token: int) -> bool:
        """As `accept`, but false for every EOS."""
        if self._has_ended or not 0 <= token < self._vocab_size or not self._guide.accepts_tokens([token]):
            return False
        self._guide.advance(token, return_tokens=False)
        return True

    def rollback(self, count: int) -> None:
        if self._has_ended and count:
            raise Unsupported("script", "a guide never advances on EOS, so it has none to roll back")
        try:
            self._guide.rollback_state(count)
        except ValueError as refusal:
            raise Refused(str(refusal)) from refusal

    def mask(self) -> NDArray[np.uint32] | None:
        """The engine's mask without the adapter's extra tokens, or None after EOS."""
        if self._has_ended:
            return None
        masks: NDArray[np.int32] = allocate_token_bitmask(self._vocab_size + EXTRA_TOKENS)
        fill_next_token_bitmask(self._guide, masks)
        words: NDArray[np.uint32] = masks[0].view(np.uint32)[: (self._vocab_size + 31) // 32]
        words[-1] &= np.uint32(0xFFFFFFFF >> (-self._vocab_size % 32))
        return words
