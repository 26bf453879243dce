"""A batch as SGLang's scheduler hands it to the sampler or the verifier, for calls without the scheduler."""

from array import array
from typing import Any

import torch
from sglang.srt.managers.req import Req
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.sampling.sampling_params_pool import SamplingParamsPool

from logitmus import Refused

from .environment import DEVICE
from .parameters import Row


def new_requests(
    row: Row, count: int, vocab_size: int, prompt: list[int], generated: list[int], eos: list[int]
) -> list[Any]:
    """A row's `count` samples, each with the seed that SGLang derives for it."""
    parameters = SamplingParams(**row.parameters, max_new_tokens=2**30)
    try:
        parameters.normalize(None)
        parameters.verify(vocab_size)
    except ValueError as cause:
        raise Refused(str(cause)) from cause
    requests = []
    for sample in range(count):
        request = Req(
            str(sample),
            "",
            array("q", prompt),
            parameters.for_sample(sample),
            custom_logit_processor=row.processor,
            eos_token_ids=set(eos),
            vocab_size=vocab_size,
        )
        request.output_ids.extend(generated)
        requests.append(request)
    return requests


def sampling_info(requests: list[Any], vocab_size: int) -> Any:
    """Admits the requests to a pool of their own, which counts what they have generated."""
    # Slot 0 is for padding.
    slots = torch.arange(1, len(requests) + 1)
    for slot, request in enumerate(requests, start=1):
        request.kv.req_pool_idx, request.penalty_index = slot, None
    pool = SamplingParamsPool(len(requests) + 1, vocab_size, DEVICE)
    pool.admit(requests)
    info = SamplingBatchInfo(vocab_size=vocab_size, device=DEVICE)
    info.set_launch_state(requests, pool.gather(slots.to(DEVICE), slots), num_prefill_rows=0)
    return info
