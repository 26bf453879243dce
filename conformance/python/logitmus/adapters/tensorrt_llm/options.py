"""Turns a request into arguments of `SamplingParams`."""

from logitmus import Json, Unsupported

# Each kind's option, its field, and its stage in the engine's fixed order. Kinds of one stage commute.
_OPTIONS = {
    "repetition_penalty": ("repetition_penalty", "penalty", 0),
    "presence_penalty": ("presence_penalty", "penalty", 1),
    "frequency_penalty": ("frequency_penalty", "penalty", 1),
    "no_repeat_ngram": ("no_repeat_ngram_size", "size", None),
    "forbidden_tokens": ("bad_token_ids", "tokens", None),
    "temperature": ("temperature", "value", 2),
    "min_p": ("min_p", "p", 3),
    "top_k": ("top_k", "k", 4),
    "top_p": ("top_p", "p", 5),
}
_FIRST_CUT = 3
KINDS = list(_OPTIONS)
BEAM_KINDS = [kind for kind, (_, _, stage) in _OPTIONS.items() if (stage or 0) < _FIRST_CUT]


def common(request: Json) -> Json:
    """The engine has one EOS id. Any others become stop tokens."""
    end_id, *others = request["eos"] or [-1]
    stops = request.get("stop_sequences", [])
    if any(len(stop) != 1 for stop in stops):
        raise Unsupported("stop_sequences", "the adapter does not drive stop sequences of several tokens")
    if others and request["min_new_tokens"]:
        raise Unsupported("min_new_tokens", "the engine has one EOS id for a minimum length to ban")
    return {
        "end_id": end_id,
        "pad_id": request.get("pad"),
        "stop_token_ids": [*others, *(stop[0] for stop in stops)] or None,
        "include_stop_str_in_output": True,
        "max_tokens": request["max_new_tokens"],
        "min_tokens": request["min_new_tokens"] or None,
    } | _chain(request["processors"])


def greedy(options: Json) -> Json:
    if "temperature" in options:
        raise Unsupported("processors", "greedy decoding is itself a temperature of 0")
    return options | {"temperature": 0.0}


def _chain(chain: list[Json]) -> Json:
    options: Json = {}
    reached = 0
    for index, spec in enumerate(chain):
        option, field, stage = _OPTIONS[spec["kind"]]
        # A ban commutes with all but a cut.
        stage = min(reached, _FIRST_CUT - 1) if stage is None else stage
        if stage < reached or option in options:
            raise Unsupported(
                f"processors[{index}]", "the engine applies each processor once, in its own order"
            )
        if spec[field] == 0 and option in ("temperature", "top_k", "top_p", "no_repeat_ngram_size"):
            raise Unsupported(
                f"processors[{index}]", f"the engine gives a {option} of 0 a meaning of its own"
            )
        reached, options[option] = stage, spec[field]
    if options.get("min_p") == 1:
        raise Unsupported("processors", "the engine takes a min_p of 1 for greedy decoding")
    return options
