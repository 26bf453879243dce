"""The operations that CTranslate2 answers. It shows only final sequences and their scores."""

import importlib
import json
from typing import Any

import ctranslate2
import torch
import transformers

from logitmus import Adapter, Json, Refused, Unsupported, exported

from .options import PENALTIES_AND_BANS, SAMPLER, as_options, spelled

_FIELDS = ["model", "prompts", "eos", "pad", "max_new_tokens", "min_new_tokens", "processors"]

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# The converter would import this lazily, and the first request would pay for it against its time limit.
importlib.import_module("transformers.models.gpt2.modeling_gpt2")

adapter = Adapter(
    "ctranslate2",
    ctranslate2.__version__,
    profile="ctranslate2",
    limits={"excludes": ["minimum_above_maximum"]},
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
    if options.setdefault("sampling_topk", 0 if "random" in request else 1) == 1 and request["count"] > 1:
        raise Unsupported("count", "a top-k of 1 gives one sequence")
    results = _generate("generate", request, options)
    return {"outputs": [[{"tokens": tokens} for tokens in it.sequences_ids] for it in results]}


def _generate(op: str, request: Json, options: Json) -> Any:
    with exported(op, request) as checkpoint:
        converted = checkpoint / "converted"
        ctranslate2.converters.TransformersConverter(str(checkpoint)).convert(str(converted))
        names = json.loads((converted / "vocabulary.json").read_text())
        # The engine loads no model without these two names. Neither is used, since `end_token` is given.
        config = json.loads((converted / "config.json").read_text())
        config |= {key: config.get(key) or names[0] for key in ("bos_token", "eos_token")}
        (converted / "config.json").write_text(json.dumps(config))
        generator = ctranslate2.Generator(str(converted), compute_type="float32", intra_threads=1)
    options["suppress_sequences"] = spelled("processors", options["suppress_sequences"], names)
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
