"""The model's first call. `generate` has copied each prompt for every beam, and one copy is often enough."""

from typing import Any

import torch
from transformers import cache_utils

from ..wire import Json

_BY_ROW = {"attention_mask", "position_ids", "inputs_embeds"}
_SHARED = {"cache", "use_cache", "logits_to_keep"}
_PLAIN_LAYERS = (cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer)


def prefill(model: Any, input_ids: torch.Tensor, config: Any, model_kwargs: Json) -> Any:
    """Either way, the logits and the KV cache then have a row for each beam."""
    width = config.num_beams
    given = {name: value for name, value in model_kwargs.items() if value is not None}
    if width == 1 or config.prefill_chunk_size is not None or not _has_only_plain_state(model, given):
        return model._prefill(input_ids, config, model_kwargs)
    firsts = {name: given[name][::width].contiguous() for name in _BY_ROW & given.keys()}
    outputs = model._prefill(input_ids[::width], config, model_kwargs | firsts)
    outputs.logits = outputs.logits[:, -1:].repeat_interleave(width, dim=0)
    outputs.get("cache", given["cache"]).batch_repeat_interleave(width)
    return outputs


def _has_only_plain_state(model: Any, given: Json) -> bool:
    """Whether the inputs are only text, and all that the call leaves behind is a KV cache that can grow."""
    cache = given.get("cache")
    return (
        given.keys() <= _BY_ROW | _SHARED
        and ("position_ids" not in given or given["position_ids"].dim() == 2)
        and not hasattr(model, "_reorder_cache")
        # RecurrentGemma keeps a state for each row in its own modules.
        and "recurrent" not in (getattr(model.config, "layers_block_type", None) or ())
        and cache is not None
        and type(cache) is cache_utils.DynamicCache
        and all(type(layer) in _PLAIN_LAYERS for layer in cache.layers)
        and not cache.offloading
        and cache.get_seq_length() == 0
    )
