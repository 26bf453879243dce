"""What differs in transformers 4, of which the adapter runs the beam search."""

from typing import Any

import torch
from transformers.modeling_outputs import CausalLMOutputWithPast

from logitmus import Json

from .model import Model

# `BeamSearchScorer`, which ran the search until 4.50.
SCORER_PROFILE: Json = {
    "format": 1,
    "name": "transformers-before-4.50",
    "beam": {
        "candidates": "width_per_eos",
        "at_cap": "live_beams",
        "stop_test": "best_candidate",
        "width_one": "greedy",
        "dead_end": "refused",
        "short_list": "filler",
    },
}


class CachelessModel(Model):
    """Is given whole histories. In these releases it is up to a model to reorder its cache."""

    def prepare_inputs_for_generation(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, **_: Any
    ) -> Json:
        return {"input_ids": input_ids, "attention_mask": attention_mask}

    def forward(  # type: ignore[override]
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, **_: Any
    ) -> CausalLMOutputWithPast:
        return CausalLMOutputWithPast(logits=self.logits_after(input_ids, attention_mask, positions=1))
