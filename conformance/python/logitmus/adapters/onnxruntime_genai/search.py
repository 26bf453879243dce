"""Runs a `Generator` to its end, and gives it the script's row for each history in its cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnxruntime_genai
from numpy.typing import NDArray

from logitmus import Automaton, Json, Refused, Unsupported, array

from ..lark import left_linear
from . import model

Logits = Callable[[Sequence[int]], NDArray[np.float32]]

# Each kind's search option and field, in the order in which the engine applies them.
_OPTIONS = {
    "repetition_penalty": ("repetition_penalty", "penalty"),
    "no_repeat_ngram": ("no_repeat_ngram_size", "size"),
    "temperature": ("temperature", "value"),
    "top_k": ("top_k", "k"),
    "top_p": ("top_p", "p"),
}
KINDS = list(_OPTIONS)
# Kinds of one stage commute, and a temperature does with all of these. Top-p comes last.
_STAGES = {"repetition_penalty": 0, "no_repeat_ngram": 0, "top_k": 1}
# With a few thousand rules, the engine passes a limit of its parser, crashes or takes minutes.
_MOST_STATES = 4096


@dataclass
class Search:
    generator: onnxruntime_genai.Generator
    # The length of the prompts, once they are padded.
    start: int
    # For each step and row, the generated tokens that the cache held, and the token that was chosen.
    cached: list[NDArray[np.int64]] = field(default_factory=list)
    chosen: list[NDArray[np.int32]] = field(default_factory=list)


def run(request: Json, vocab_size: int, logits: Logits, **options: float) -> Search:
    prompts, pad = request["prompts"], pad_id(request, vocab_size)
    # A pad id is a token like any other, but for those at the end of a row in a batch.
    if len(prompts) > 1 and any(prompt[-1:] == [pad] for prompt in prompts):
        raise Unsupported("pad", "the engine takes no attention mask, so in a batch a last pad id is padding")
    start = max(map(len, prompts), default=0)
    # The engine's own batch encoder pads on the right.
    input_ids = array("prompts", [prompt + [pad] * (start - len(prompt)) for prompt in prompts], np.int32)
    # The engine needs an EOS id, so a vocabulary without one gains a token that is always banned.
    eos, columns = (request["eos"], vocab_size) if request["eos"] else ([vocab_size], vocab_size + 1)
    try:
        decoder, _ = model.load(columns, tuple(eos), pad, "constraint" in request)
        params = onnxruntime_genai.GeneratorParams(decoder)
        params.set_search_options(
            batch_size=len(prompts),
            max_length=start + request["max_new_tokens"],
            min_length=start + request["min_new_tokens"],
            **_chain(request["processors"]),
            **options,
        )
        if "constraint" in request:
            params.set_guidance("lark_grammar", _grammar(request["constraint"]))
        search = Search(onnxruntime_genai.Generator(decoder, params), start)
        search.generator.append_tokens(input_ids)
    except RuntimeError as cause:
        # The engine's own checks throw std::runtime_error. One in mid-search is no refusal, but an error.
        raise Refused(str(cause)) from cause
    while not search.generator.is_done():
        _step(search, vocab_size, logits)
    return search


def pad_id(request: Json, vocab_size: int) -> int:
    """With no pad id given, one that no token has, so that the adapter's choice decides nothing."""
    return int(request.get("pad", vocab_size + 1))


def _grammar(constraint: Json) -> str:
    automaton = Automaton(constraint)
    if len(automaton.edges) > _MOST_STATES:
        raise Unsupported(
            "constraint", "the adapter's grammar has a rule for each state, and would be too large"
        )
    return left_linear(automaton)


def _step(search: Search, vocab_size: int, logits: Logits) -> None:
    # This runs the graph, which brings the cache up to date.
    rows = search.generator.get_logits()
    cached = model.cached_tokens(search.generator)
    # With `axis=0`, long rows take far longer than they do as strings of bytes.
    keys = np.ascontiguousarray(cached).view(f"V{cached[0].nbytes}")[:, 0]
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    rows[:, 0, :vocab_size] = np.array([logits(row[row >= 0].tolist()) for row in cached[firsts]])[inverse]
    rows[:, 0, vocab_size:] = -np.inf
    search.generator.set_logits(rows)
    search.generator.generate_next_token()
    search.cached.append(cached[:, search.start :])
    search.chosen.append(search.generator.get_next_tokens().copy())


def _chain(processors: list[Json]) -> Json:
    kinds = [spec["kind"] for spec in processors]
    stages = [_STAGES[kind] for kind in kinds if kind in _STAGES]
    is_in_order = stages == sorted(stages) and "top_p" not in kinds[:-1]
    if not is_in_order or len(set(kinds)) < len(kinds):
        raise Unsupported("processors", "the engine applies each processor once, in an order of its own")
    # Left alone, top_k is 50.
    options: Json = {"top_k": 0, "top_p": 1.0}
    for spec in processors:
        option, name = _OPTIONS[spec["kind"]]
        if spec[name] == 0 and option != "repetition_penalty":
            raise Unsupported("processors", f"the engine gives a {option} of 0 a meaning of its own")
        options[option] = float(spec[name])
    return options
