"""The operations that CTranslate2 answers. It shows only final sequences and their scores."""

from typing import Any

import ctranslate2

from logitmus import Adapter, Json, Refused, Unsupported

from . import model
from .options import PENALTIES_AND_BANS, SAMPLER, as_options, spelled

_FIELDS = ["model", "prompts", "eos", "pad", "max_new_tokens", "min_new_tokens", "processors"]

adapter = Adapter(
    "ctranslate2",
    ctranslate2.__version__,
    setup="the whole engine, on the CPU, over a checkpoint of the script",
    profile="ctranslate2",
    limits={"excludes": ["minimum_above_maximum"]},
    draw_budget={"generate": 10_000},
    logits_via="model",
)


@adapter.op(
    "beam_search", fields=[*_FIELDS, "beam_width", "num_return", "length_penalty"], kinds=PENALTIES_AND_BANS
)
def beam_search(request: Json) -> Json:
    options = as_options(request["processors"]) | {
        "beam_size": request["beam_width"],
        "num_hypotheses": request.get("num_return", request["beam_width"]),
        "length_penalty": request["length_penalty"],
        "return_scores": True,
    }
    outputs = [
        [
            {"tokens": tokens, "score": score}
            for tokens, score in zip(it.sequences_ids, it.scores, strict=True)
        ]
        for it in _generate("beam_search", request, options)
    ]
    return {"outputs": outputs}


@adapter.op("generate", fields=[*_FIELDS, "random", "count"], kinds=[*PENALTIES_AND_BANS, *SAMPLER, "seed"])
def generate(request: Json) -> Json:
    options = as_options(request["processors"]) | {"num_hypotheses": request["count"]}
    if "random" in request:
        ctranslate2.set_random_seed(request["random"]["seed"])
    elif "sampling_topk" in options:
        raise Unsupported("processors", "greedy decoding is itself a top-k of 1")
    calls = 1
    if options.setdefault("sampling_topk", 0 if "random" in request else 1) == 1:
        # With a top-k of 1, a call gives one sequence for each prompt.
        calls, options["num_hypotheses"] = request["count"], 1
    results = zip(*(_generate("generate", request, options) for _ in range(calls)), strict=True)
    return {"outputs": [[{"tokens": tokens} for it in own for tokens in it.sequences_ids] for own in results]}


def _generate(op: str, request: Json, options: Json) -> Any:
    generator, names = model.load(op, request)
    options = options | {"suppress_sequences": spelled("processors", options["suppress_sequences"], names)}
    try:
        return generator.generate_batch(
            spelled("prompts", request["prompts"], names),
            end_token=request["eos"],
            return_end_token=True,
            max_length=request["max_new_tokens"],
            min_length=request["min_new_tokens"],
            include_prompt_in_result=False,
            **options,
        )
    except ValueError as refusal:
        # This is how the engine's `std::invalid_argument` arrives.
        raise Refused(str(refusal)) from refusal
