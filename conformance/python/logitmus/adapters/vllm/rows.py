"""`process` and `sample`, through vLLM's sampler alone."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample

from logitmus import Json, Unsupported, array

from .batch import Batch, Sequence
from .engine import started
from .parameters import chains_of, sampling_params, seed_of


def process(request: Json) -> Json:
    logits = _logits(request)
    return {"logits": _processed(request, logits, request["histories"], is_greedy=False)[1]}


def sample(request: Json) -> Json:
    logits, count = _logits(request), request["count"]
    if not count:
        raise Unsupported("count", "the sampler is never asked for no token")
    histories, is_greedy = request["histories"] or [[]] * len(logits), "random" not in request
    batch, processed = _processed(request, logits, histories, is_greedy=is_greedy)
    states, tokens = batch.sampler.sampling_states, []
    # The repeats of a row are successive positions of one sequence, each with its own noise.
    for row, slot in zip(processed, batch.layout["idx_mapping_np"], strict=True):
        slots, positions = batch.tensor([slot] * count), batch.tensor(range(count))
        arguments = row.expand(count, -1), slots, states.temperature.gpu, states.seeds.gpu, positions
        tokens.append(gumbel_sample(*arguments, apply_temperature=False, is_drafting=False))
    if is_greedy:
        # vLLM leaves out truncation then, so the row does not show what that would keep.
        return {"tokens": tokens}
    return {"tokens": tokens, "support": [(row != -torch.inf).nonzero()[:, 0] for row in processed]}


def _logits(request: Json) -> NDArray[Any]:
    logits = array("logits", request["logits"], np.float32)
    if logits.ndim != 2 or not logits.size:
        raise Unsupported("logits", "the sampler takes only [batch][vocab], and no empty axis")
    return logits


def _processed(
    request: Json, logits: NDArray[Any], histories: list[list[int]], *, is_greedy: bool
) -> tuple[Batch, torch.Tensor]:
    rows, size = logits.shape
    if len(histories) != rows or any(token >= size for history in histories for token in history):
        raise Unsupported("histories", "the sampler is only given one history a row, of tokens that it has")
    # A history is put in as generated tokens, which every processor sees.
    sequences = [
        Sequence(
            [], history, [], sampling_params(chain, size, is_greedy=is_greedy, seed=seed_of(request, row))
        )
        for row, (history, chain) in enumerate(zip(histories, chains_of(request, rows), strict=True))
    ]
    batch = Batch(started(), sequences, size)
    given = batch.tensor(logits, torch.float32)
    return batch, batch.sampler.apply_sampling_params(given, input_ids=batch.tokens, **batch.layout)
