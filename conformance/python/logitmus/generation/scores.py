"""The `scores` of `output_scores`. The stepper never writes out whole rows, so torch works them out again."""

import math
from typing import Any

import numpy as np
import torch

from ..decoding import BeamStepper, Matcher
from ..wire import Json


class Scores:
    def __init__(self, processors: Any, is_token: torch.Tensor, settings: Json) -> None:
        self._processors, self._is_padding = processors, ~is_token
        self._width, self._constraint = settings["beam_width"], settings["constraint"]
        words = (
            word for it in settings["processors"] if it["kind"] == "bad_words" for word in it["sequences"]
        )
        # transformers' processor leaves out a word that is an EOS id.
        self._banned = [word[0] for word in words if len(word) == 1]
        self._matchers = [] if self._constraint is None else [Matcher(self._constraint)] * len(is_token)

    def of(self, sequences: torch.Tensor, logits: torch.Tensor, stepper: BeamStepper) -> torch.Tensor:
        """The values that the stepper's next step chooses from."""
        values = logits.to(sequences.device, torch.float32, copy=True)
        if self._width > 1:
            # A row with every token banned stays so, where its log-softmax is NaN.
            values = values.log_softmax(dim=1).masked_fill_(values.isneginf(), -math.inf)
        # The processors read an id beyond the vocabulary as no token.
        histories = sequences.clone()
        histories[:, : self._is_padding.shape[1]].masked_fill_(self._is_padding, values.shape[1])
        values = self._processors(histories, values)
        values[:, self._banned] = -math.inf
        if not self._matchers:
            return values
        forbidden = self._forbidden().to(values.device)
        values.masked_fill_(forbidden, -math.inf)
        # Where no live beam of a prompt has a token left, the constraint wins.
        is_empty = torch.from_dlpack(stepper.sums).isneginf().to(values.device)
        is_stuck = (is_empty | values.isneginf().all(dim=1)).view(-1, self._width).all(dim=1)
        return values.masked_fill_(is_stuck.repeat_interleave(self._width)[:, None] & ~forbidden, 0)

    def follow(self, parents: torch.Tensor, tokens: torch.Tensor) -> None:
        if self._matchers:
            self._matchers = [self._matchers[parent].fork() for parent in parents.tolist()]
            for matcher, token in zip(self._matchers, tokens.tolist(), strict=True):
                matcher.accept(token)

    def _forbidden(self) -> torch.Tensor:
        masks = np.zeros((len(self._matchers), self._constraint.mask_words), np.int32)
        for matcher, mask in zip(self._matchers, masks, strict=True):
            matcher.write_mask(mask)
        bits = np.unpackbits(
            masks.view(np.uint8), axis=1, count=self._constraint.vocab_size, bitorder="little"
        )
        return torch.from_numpy(bits == 0)
