"""A model with no weights, whose logits follow from the history in transformers' real cache."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.modeling_outputs import CausalLMOutputWithPast

Logits = Callable[[Sequence[int]], NDArray[np.float32]]


class Config(transformers.PretrainedConfig):  # type: ignore[misc]
    model_type = "logitmus"


class Model(transformers.PreTrainedModel, transformers.GenerationMixin):  # type: ignore[misc]
    """Stores each token id as its key and value, and reads whole histories back from the cache alone."""

    config_class = Config

    def __init__(self, vocab_size: int, logits: Logits) -> None:
        super().__init__(Config(vocab_size=vocab_size, num_hidden_layers=1))
        # transformers finds a model's device and dtype by its parameters.
        self.anchor = torch.nn.Parameter(torch.zeros(1))
        self.logits = logits
        # For each call of `forward`, what the cache held: [row][position].
        self.cached: list[torch.Tensor] = []
        self.criteria = WatchedCriteria()

    def forward(
        self,
        input_ids: torch.Tensor,
        cache: "transformers.Cache",
        attention_mask: torch.Tensor | None = None,
        logits_to_keep: int = 1,
        **_: Any,
    ) -> CausalLMOutputWithPast:
        states = input_ids[:, None, :, None].float()
        cached = cache.update(states, states, 0)[0][:, 0, :, 0].long()
        self.cached.append(cached)
        return CausalLMOutputWithPast(
            logits=self.logits_after(cached, attention_mask, logits_to_keep), cache=cache
        )

    def logits_after(
        self, rows: torch.Tensor, attention_mask: torch.Tensor | None, positions: int
    ) -> torch.Tensor:
        """The logits at the last `positions` of each row."""
        # Padding is marked, so that equal rows can be evaluated once.
        marked = rows if attention_mask is None else rows.masked_fill(attention_mask == 0, -1)
        whole = np.ascontiguousarray(marked.numpy())
        # With `axis=0`, long rows take far longer than they do as strings of bytes.
        keys = whole.view(f"V{whole[0].nbytes}")[:, 0]
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        histories = [row[row >= 0].tolist() for row in whole[firsts]]
        logits = [
            [self.logits(history[: len(history) - later]) for later in reversed(range(positions))]
            for history in histories
        ]
        return torch.from_numpy(np.array(logits)[inverse])

    def _get_stopping_criteria(self, *args: Any, **kwargs: Any) -> transformers.StoppingCriteriaList:
        self.criteria = WatchedCriteria(super()._get_stopping_criteria(*args, **kwargs))
        return self.criteria


class WatchedCriteria(transformers.StoppingCriteriaList):  # type: ignore[misc]
    """transformers' own criteria. Without beams, their verdicts are its only word on where a row ended."""

    def __init__(self, criteria: Sequence[transformers.StoppingCriteria] = ()) -> None:
        super().__init__(criteria)
        self._verdicts: list[tuple[int, torch.Tensor]] = []

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        done = super().__call__(input_ids, scores, **kwargs)
        self._verdicts.append((input_ids.shape[1], done))
        return done

    def lengths(self, returned: int) -> list[int]:
        """For each row, its length when it was first found to be done. The longest is never cut.

        Nothing pads that one, so all of its `returned` tokens were generated.
        """
        length, done = self._verdicts[-1]
        lengths = torch.full(done.shape, length)
        for length, done in reversed(self._verdicts):
            lengths[done] = length
        return list(lengths.masked_fill(lengths == lengths.max(), returned).tolist())
