"""The operations that ExecuTorch answers. It reports no finish reason, and does not pad."""

from functools import partial

import numpy as np
import torch

from logitmus import Adapter, Json, Unsupported, array

from . import sampler
from .library import VERSION
from .runner import generate
from .tokenizer import MOST_TOKENS

torch.set_num_threads(1)


def adapter_for(dtype: str) -> Adapter:
    has_runner = dtype == "f32"
    adapter = Adapter(
        "executorch" if has_runner else f"executorch-{dtype}",
        VERSION,
        setup=f"its C++ {'text runner and sampler' if has_runner else 'sampler'}, on the CPU",
        profile="executorch",
        # The sampler widens bf16 to f32 first, and computes in f16 as it is.
        dtype={"logits": dtype, "sums": "f16" if dtype == "f16" else "f32"},
        limits={"vocab_size": MOST_TOKENS},
        draw_budget={"sample": 140_000} | ({"generate": 5000} if has_runner else {}),
        logits_via="model" if has_runner else None,
        # The engine takes one row at a time.
        adapter_applies=["batch.independent"],
    )
    adapter.op(
        "sample",
        fields=["logits", "histories", "processors", "row_processors", "random", "count"],
        kinds=[*sampler.KINDS, "seed", "draws"],
    )(partial(_sample, dtype=sampler.DTYPES[dtype]))
    if has_runner:
        # The pad id is taken because it changes no result.
        fields = ["model", "prompts", "eos", "pad", "max_new_tokens", "random", "count", "vocabulary", "text"]
        adapter.op("generate", fields=fields, kinds=["seed", "draws"])(generate)
    return adapter


def _sample(request: Json, dtype: torch.dtype) -> Json:
    logits = torch.from_numpy(array("logits", request["logits"], np.float32)).to(dtype)
    chains = request["row_processors"] or [request["processors"]] * len(logits)
    random, count = request.get("random", {}), request["count"]
    if logits.dim() != 2 or logits.numel() == 0 or len(chains) != len(logits):
        raise Unsupported("logits", "the sampler takes one row that is not empty, and one chain")
    tokens = []
    for index, (row, chain) in enumerate(zip(logits, chains, strict=True)):
        settings = sampler.settings(chain, is_greedy=not random)
        if "draws" in random:
            tokens.append(_drawn(row, random["draws"][index : index + 1], count, settings))
        else:
            # Each row has a sampler of its own, and so needs a seed of its own.
            tokens.append(sampler.sample(row, count, random.get("seed", 0) + index, **settings))
    return {"tokens": tokens}


def _drawn(row: torch.Tensor, own_draws: list[list[float]], count: int, settings: Json) -> list[int]:
    """The sampler takes no draws, so each token has a sampler of its own, seeded to make that draw."""
    draws = own_draws[0][:count] if own_draws else []
    if len(draws) < count or not all(0 <= draw < 1 for draw in draws):
        raise Unsupported("random.draws", "a seed stands for one draw, of at least 0 and below 1")
    if settings["top_k"] or settings["top_p"] < 1:
        raise Unsupported("random.draws", "no value of process.draw_order says best first, as after a cut")
    return [sampler.sample(row, 1, sampler.seed_that_draws(draw), **settings)[0] for draw in draws]
