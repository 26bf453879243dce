"""The operations that ONNX Runtime GenAI answers. It reports no score and no finish reason."""

from collections.abc import Iterator

import numpy as np
import onnxruntime_genai

from logitmus import Adapter, Json, Script, Unsupported, array

from .search import KINDS, Logits, Search, pad_id, run

_FIELDS = ["model", "prompts", "eos", "pad", "max_new_tokens", "min_new_tokens", "processors", "constraint"]
_CONSTRAINTS = ["trie", "automaton"]

# The engine refuses more prompts, and more beams.
_MOST_ROWS = 32
# A beam search reports every history at every step, so its reply grows with the square of the steps.
_MOST_STEPS = 4096

adapter = Adapter(
    "onnxruntime-genai",
    onnxruntime_genai.__version__,
    setup="its Generator, on the CPU",
    profile="onnxruntime-genai",
    limits={"batch": _MOST_ROWS, "beam_width": _MOST_ROWS, "excludes": ["top_k_above_vocabulary"]},
    draw_budget={"sample": 6000, "generate": 6000},
    logits_via="model",
)


@adapter.op(
    "beam_search",
    fields=[*_FIELDS, "beam_width", "num_return", "length_penalty", "early_stopping"],
    kinds=["repetition_penalty", "no_repeat_ngram", *_CONSTRAINTS],
)
def beam_search(request: Json) -> Json:
    if request["max_new_tokens"] > _MOST_STEPS:
        raise Unsupported("max_new_tokens", "the adapter would report too many tokens of history")
    script = Script(request["model"])
    width: int = request["beam_width"]
    returned: int = request.get("num_return", width)
    batch = range(len(request["prompts"]))
    search = run(
        request,
        script.vocab_size,
        script.logits,
        num_beams=width,
        num_return_sequences=returned,
        length_penalty=float(request["length_penalty"]),
        early_stopping=request["early_stopping"] == "immediate",
    )
    if width == 1:
        outputs = [[output] for output in _sequences(search, request, script.vocab_size)]
    else:
        sequence = search.generator.get_sequence
        outputs = [
            [{"tokens": sequence(prompt * returned + rank)[search.start :]} for rank in range(returned)]
            for prompt in batch
        ]
    observed = [
        [
            {"step": step, "rows": [{"cache": held} for held in cached[prompt * width :][:width]]}
            for step, cached in enumerate(search.cached, start=1)
        ]
        for prompt in batch
    ]
    return {"outputs": outputs, "observed": observed}


@adapter.op("generate", fields=[*_FIELDS, "random", "count"], kinds=[*KINDS, *_CONSTRAINTS, "seed"])
def generate(request: Json) -> Json:
    script, count = Script(request["model"]), request["count"]
    searches = _repeated(request, script.vocab_size, script.logits)
    outputs = [output for search in searches for output in _sequences(search, request, script.vocab_size)]
    return {"outputs": [outputs[first : first + count] for first in range(0, len(outputs), count)]}


@adapter.op("sample", fields=["logits", "histories", "processors", "random", "count"], kinds=[*KINDS, "seed"])
def sample(request: Json) -> Json:
    """The engine has no sampler apart from a `Generator`, so this is a generation of one token."""
    logits, count = array("logits", request["logits"], np.float32), request["count"]
    histories, vocab_size = request["histories"] or [[]] * len(logits), logits.shape[-1]
    if len(histories) != len(logits):
        raise Unsupported("histories", "a generation has one history for each row")
    # A first token beyond the vocabulary, and beyond the pad id, tells the model which row is asked for.
    first = vocab_size + 2
    prompts = [[first + row, *history] for row, history in enumerate(histories)]
    generation = request | {"prompts": prompts, "eos": [], "max_new_tokens": 1, "min_new_tokens": 0}
    searches = _repeated(generation, vocab_size, lambda history: logits[history[0] - first])
    return {"tokens": np.concatenate([search.chosen[0] for search in searches]).reshape(len(logits), count)}


def _repeated(request: Json, vocab_size: int, logits: Logits) -> Iterator[Search]:
    """Only beam search gives several sequences for a prompt, so each of `count` is a row of some batch."""
    rows = [prompt for prompt in request["prompts"] for _ in range(request["count"])]
    for first in range(0, len(rows), _MOST_ROWS):
        options: Json = {"do_sample": "random" in request}
        if "random" in request:
            options["random_seed"] = (request["random"]["seed"] + first) % 2**31
        yield run(request | {"prompts": rows[first : first + _MOST_ROWS]}, vocab_size, logits, **options)


def _sequences(search: Search, request: Json, vocab_size: int) -> list[Json]:
    """Each row as `get_sequence` gives it, which by design lacks an EOS that ends the whole batch."""
    pad, outputs = pad_id(request, vocab_size), []
    for index in range(len(search.chosen[0])):
        row = search.generator.get_sequence(index)[search.start :].tolist()
        end = next((length for length, token in enumerate(row, start=1) if token in request["eos"]), len(row))
        # A row is cut only where nothing but padding follows, so one that goes on past EOS shows.
        end = end if all(token == pad for token in row[end:]) else len(row)
        outputs.append({"tokens": row[:end]} | ({"padding": row[end:]} if "pad" in request else {}))
    return outputs
