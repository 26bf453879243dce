"""A model that follows the script of the request in hand."""

from typing import Any

import numpy as np
import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.model_executor.forward_context import get_req_to_token_pool, get_token_to_kv_pool

from logitmus import Script


class Scripted(torch.nn.Module):  # type: ignore[misc]
    """Writes token ids into the KV cache, and reads each history back through the engine's table of slots."""

    script = Script({"vocab_size": 1})

    def __init__(self, config: Any, **_: Any) -> None:
        super().__init__()
        self.config, self.vocab_size = config, config.vocab_size

    def load_weights(self, weights: Any) -> None:
        pass

    def forward(self, input_ids: torch.Tensor, positions: torch.Tensor, forward_batch: Any) -> Any:
        cache = get_token_to_kv_pool().get_key_buffer(0)[:, 0, 0]
        cache[forward_batch.out_cache_loc.long()] = input_ids.to(cache.dtype)
        is_verify = forward_batch.forward_mode.is_target_verify()
        width = forward_batch.spec_info.draft_token_num if is_verify else 0
        lengths = (forward_batch.seq_lens + width).tolist()
        slots = get_req_to_token_pool().req_to_token[forward_batch.req_pool_indices, : max(lengths)]
        cached = cache[slots.long()].long().tolist()
        histories = [row[:length] for row, length in zip(cached, lengths, strict=True)]
        if is_verify:
            histories = _attended(histories, forward_batch.spec_info.custom_mask, width)
        # Beyond the script's own vocabulary, every token is banned.
        logits = np.full((len(histories), self.vocab_size), -np.inf, np.float32)
        for row, history in zip(logits, histories, strict=True):
            row[: self.script.vocab_size] = self.script.logits(history)
        return LogitsProcessorOutput(next_token_logits=torch.from_numpy(logits).to(input_ids.device))


def _attended(sequences: list[list[int]], mask: torch.Tensor, width: int) -> list[list[int]]:
    """For each node of each draft, the tokens that the attention mask shows it."""
    parts = np.split(mask.cpu().numpy(), np.cumsum([width * len(tokens) for tokens in sequences]))
    return [
        np.array(tokens)[row].tolist()
        for tokens, part in zip(sequences, parts, strict=False)
        for row in part.reshape(width, -1)
    ]


EntryClass = Scripted
