"""`sample`, through the engine's own sampling pipeline."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.model_executor.forward_batch_info import ForwardMode

from logitmus import Json, Unsupported, array

from .batch import new_requests, sampling_info
from .engine import ScriptedEngine
from .environment import DEVICE
from .parameters import rows_of

_MOST_LOGITS_AT_ONCE = 1 << 22


def sample(engine: ScriptedEngine, request: Json) -> Json:
    logits, count = array("logits", request["logits"], np.float32), request["count"]
    histories = request["histories"] or [[]] * len(logits)
    if logits.ndim != 2 or not logits.size or not count or len(histories) != len(logits):
        raise Unsupported("logits", "a batch has a row of logits and a history for each of its requests")
    rows, vocab_size = logits.shape
    if any(token >= vocab_size for history in histories for token in history):
        raise Unsupported("histories", "SGLang's histories are tokens that it has sampled")
    requests = [
        each
        for row, history in zip(rows_of(request, rows), histories, strict=True)
        for each in new_requests(row, count, vocab_size, [], history, [])
    ]
    sources, step = np.arange(rows).repeat(count), max(1, _MOST_LOGITS_AT_ONCE // vocab_size)
    tokens = [
        _step(engine, requests[start : start + step], torch.from_numpy(logits[sources[start : start + step]]))
        for start in range(0, len(requests), step)
    ]
    return {"tokens": torch.cat(tokens).view(rows, count).tolist()}


def _step(engine: ScriptedEngine, requests: list[Any], logits: torch.Tensor) -> torch.Tensor:
    batch = SimpleNamespace(
        sampling_info=sampling_info(requests, logits.shape[1]),
        forward_mode=ForwardMode.DECODE,
        positions=torch.tensor([request.seqlen for request in requests], device=DEVICE),
        return_logprob=False,
        top_logprobs_nums=None,
        token_ids_logprobs=None,
    )
    output = LogitsProcessorOutput(next_token_logits=logits.to(DEVICE))
    pipeline = engine.scheduler.tp_worker.model_runner.sampling_pipeline
    return pipeline.sample(output, batch, observer=None, graph_token_ids=None).long()
