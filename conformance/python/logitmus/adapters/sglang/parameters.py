"""Turns a request's processors and stop rules into SGLang's sampling parameters."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any

from sglang.srt.sampling import custom_logit_processor as shipped
from sglang.srt.sampling.sampling_params import MAX_STOP_COUNT

from logitmus import Json, Unsupported

# SGLang applies processors in the order of these stages. Top-k and top-p are one cut.
_STAGES = {
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "repetition_penalty": 1,
    "logit_bias": 2,
    "forbidden_tokens": 3,
    "no_repeat_ngram": 3,
    "temperature": 4,
    "top_k": 5,
    "top_p": 5,
    "min_p": 6,
}
PROCESSORS = list(_STAGES)
_BANS = {"forbidden_tokens", "no_repeat_ngram"}
_CUTS = {"top_k", "top_p", "min_p"}
_COMMUTING = [{"temperature", "repetition_penalty"}, {"temperature", "top_k"}, {"min_p", "top_k"}]


@dataclass
class Row:
    """The `sampling_params` and the `custom_logit_processor` of one of SGLang's requests."""

    parameters: Json
    processor: str | None = None


def rows_of(request: Json, rows: int) -> list[Row]:
    chains = request.get("row_processors") or [request["processors"]] * rows
    if len(chains) != rows or (request.get("row_processors") and request["processors"]):
        raise Unsupported("row_processors", "each of SGLang's requests has one set of parameters")
    result = [_row(chain) for chain in chains]
    for index, row in enumerate(result):
        if "random" not in request:
            # That is what SGLang makes of a temperature of 0.
            row.parameters["top_k"] = min(row.parameters.get("top_k", 1), 1)
        elif "seed" in request["random"]:
            row.parameters["sampling_seed"] = (request["random"]["seed"] + index + 2**63) % 2**64 - 2**63
    return result


def _row(chain: list[Json]) -> Row:
    for first, second in combinations([spec["kind"] for spec in chain], 2):
        if first == second or {first, second} == _BANS:
            raise Unsupported("processors", "a request takes each parameter once, and one logit processor")
        if _STAGES[first] > _STAGES[second] and not _commute({first, second}):
            raise Unsupported("processors", f"SGLang applies {second} before {first}")
    row = Row({})
    for spec in chain:
        if spec["kind"] in _BANS:
            row.processor, row.parameters["custom_params"] = _ban(spec)
        else:
            row.parameters[spec["kind"]] = _value(spec)
    return row


def _commute(kinds: set[str]) -> bool:
    return kinds in _COMMUTING or bool(kinds & _BANS and not kinds & _CUTS)


def _value(spec: Json) -> Any:
    kind = spec["kind"]
    if kind == "logit_bias":
        bias = {str(token): amount for token, amount in spec["bias"]}
        if "-inf" in bias.values() or len(bias) < len(spec["bias"]):
            raise Unsupported("processors", "by design, a logit bias is one finite number for each token")
        return bias
    if kind == "top_k":
        return spec["k"]
    (value,) = (float(value) for name, value in spec.items() if name != "kind")
    if kind.endswith("_penalty") and abs(value) > 2:
        raise Unsupported("processors", "by design, SGLang refuses a penalty beyond 2")
    if kind in ("temperature", "top_p") and value == 0:
        raise Unsupported("processors", f"SGLang gives a {kind} of 0 another meaning, or none")
    return value


def _ban(spec: Json) -> tuple[str, Json]:
    """One of the logit processors that SGLang ships, and its parameters."""
    if spec["kind"] == "forbidden_tokens":
        return _serialised(shipped.DisallowedTokensLogitsProcessor), {"token_ids": spec["tokens"]}
    if spec["size"] == 0:
        raise Unsupported("processors", "SGLang reads an n-gram size of 0 as no ban")
    # Like its penalties, it then sees all that was generated, and no prompt.
    options = {"ngram_size": spec["size"], "window_size": 2**30, shipped.NGRAM_OUTPUT_ONLY_KEY: True}
    return _serialised(shipped.DeepseekOCRNoRepeatNGramLogitProcessor), options


@cache
def _serialised(processor: Any) -> str:
    return str(processor.to_str())


def stop_rules(request: Json) -> Json:
    if any(len(sequence) != 1 for sequence in request["stop_sequences"]):
        raise Unsupported("stop_sequences", "SGLang stops at single token ids, and at strings")
    if len(request["stop_strings"]) > MAX_STOP_COUNT:
        raise Unsupported("stop_strings", f"by design, SGLang refuses more than {MAX_STOP_COUNT}")
    return {
        "max_new_tokens": request["max_new_tokens"],
        "min_new_tokens": request["min_new_tokens"],
        "ignore_eos": request.get("ignore_eos", False),
        "stop": request["stop_strings"],
        "stop_token_ids": [token for (token,) in request["stop_sequences"]],
    }
