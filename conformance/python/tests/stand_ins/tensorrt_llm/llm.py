import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from .executor import RequestError
from .rows import chosen, log_softmax, penalised


@dataclass
class CompletionOutput:
    token_ids: list[int]
    finish_reason: str
    stop_reason: int | None = None
    cumulative_logprob: float | None = None


class LLM:
    def __init__(
        self,
        model,
        *,
        load_format,
        skip_tokenizer_init,
        max_beam_width,
        max_batch_size,
        max_seq_len,
        kv_cache_config,
        disable_overlap_scheduler,
        cuda_graph_config,
    ):
        assert (load_format, skip_tokenizer_init) == ("dummy", True), "the folder has only a configuration"
        assert os.environ["TLLM_WORKER_USE_SINGLE_PROCESS"] == "1"
        self._vocab_size = json.loads(Path(model, "config.json").read_text())["vocab_size"]
        self._width = max_beam_width

    def shutdown(self):
        self._width = None

    def generate(self, inputs, sampling_params, use_tqdm=True):
        results = []
        for prompt, params in zip(inputs, sampling_params, strict=True):
            if params.end_id is None:
                raise ValueError("with no tokenizer, an end_id is needed")
            if (params.best_of if params.use_beam_search else 1) != self._width or not prompt:
                raise RequestError("a request needs a prompt, and the engine's own width")
            decode = self._search if params.use_beam_search else self._sample
            results.append(SimpleNamespace(outputs=decode(prompt, params)))
        return results

    def _rows(self, prompt, params, beams, shown):
        logits = torch.rand(len(beams), 1, self._vocab_size)
        params.logits_processor(0, logits, [prompt + tokens for tokens in shown], None, None)
        rows = logits[:, 0].numpy().astype(np.float64)
        return [penalised(row, prompt, tokens, params) for row, tokens in zip(rows, beams, strict=True)]

    def _sample(self, prompt, params):
        tokens, random = [], np.random.default_rng(params.seed or 0)
        while len(tokens) < params.max_tokens:
            [row] = self._rows(prompt, params, [tokens], [tokens])
            if row.max() == -math.inf:
                raise RequestError("every token is banned")
            tokens.append(chosen(row, params, random))
            if tokens[-1] == params.end_id:
                return [CompletionOutput(tokens, "stop")]
            if tokens[-1] in (params.stop_token_ids or []):
                kept = tokens if params.include_stop_str_in_output else tokens[:-1]
                return [CompletionOutput(kept, "stop", tokens[-1])]
        return [CompletionOutput(tokens, "length")]

    def _search(self, prompt, params):
        width, is_stale = self._width, os.environ.get("STALE_HISTORY") == "1"

        def score(beam):
            return beam[0] / len(beam[1]) ** (params.length_penalty or 0)

        live, pool, slots = [(0.0, [])], [], [[] for _ in range(width)]
        for _ in range(params.max_tokens):
            beams = [tokens for _, tokens in live]
            rows = self._rows(prompt, params, beams, slots[: len(live)] if is_stale else beams)
            sums = np.array([total + log_softmax(row) for (total, _), row in zip(live, rows, strict=True)])
            finite = np.argwhere(np.isfinite(sums))
            keys = sums + (params.beam_search_diversity_rate or 0) * np.arange(len(live))[:, None]
            best = finite[np.argsort(-keys[tuple(finite.T)], kind="stable")[: 2 * width]].tolist()
            candidates = [(sums[parent, token], [*beams[parent], token]) for parent, token in best]
            pool += [beam for beam in candidates[:width] if beam[1][-1] == params.end_id]
            pool = sorted(pool, key=score, reverse=True)[:width]
            live = [beam for beam in candidates if beam[1][-1] != params.end_id][:width]
            for index, slot in enumerate(slots):
                slot.append(live[index][1][-1] if index < len(live) else 0)
            is_full = len(pool) == width
            if not live or (
                is_full and (params.early_stopping in (None, 1) or score(candidates[0]) <= score(pool[-1]))
            ):
                break
        else:
            pool = sorted(pool + live, key=score, reverse=True)
        outputs = [
            CompletionOutput(
                tokens,
                "stop" if tokens[-1] == params.end_id else "length",
                cumulative_logprob=None if params.logprobs is None else float(total),
            )
            for total, tokens in pool
        ]
        return (outputs + [CompletionOutput([], "length")] * width)[: params.n]
