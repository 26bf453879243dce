"""A chain of processors as vLLM's `SamplingParams`."""

import itertools
from types import SimpleNamespace
from typing import Any

from vllm import SamplingParams, envs

from logitmus import Json, Unsupported

# The order in which vLLM applies them.
PROCESSORS = [
    *("allowed_tokens", "logit_bias", "repetition_penalty", "frequency_penalty", "presence_penalty"),
    *("bad_words", "forbidden_tokens", "temperature", "min_p", "top_k", "top_p"),
]
_BANS = {"allowed_tokens", "bad_words", "forbidden_tokens"}
_SUMS = {"logit_bias", "frequency_penalty", "presence_penalty"}
_CUTS = {"min_p", "top_k", "top_p"}
# Any two kinds of one set give the same row in either order.
_INTERCHANGEABLE = [
    *(_BANS | {kind} for kind in PROCESSORS if kind not in _CUTS),
    _SUMS,
    {"repetition_penalty", "temperature"},
    {"temperature", "top_k"},
    {"min_p", "top_k"},
]


def chains_of(request: Json, rows: int) -> list[list[Json]]:
    """One for each row, prompt or tree."""
    own: list[list[Json]] = request.get("row_processors", [])
    if own and (len(own) != rows or request["processors"]):
        raise Unsupported("row_processors", "each of vLLM's requests has one set of parameters")
    return own or [request["processors"]] * rows


def seed_of(request: Json, sequence: int) -> int | None:
    """A seed for each sequence, counted on as vLLM does for those of one prompt. Its seeds are signed."""
    return (request["random"]["seed"] + sequence) % (1 << 62) if "random" in request else None


def sampling_params(chain: list[Json], vocab_size: int, *, is_greedy: bool, **others: Any) -> SamplingParams:
    """vLLM has checked them, against the request's own vocabulary and not the padded one."""
    for first, second in itertools.combinations([processor["kind"] for processor in chain], 2):
        if first == second and first not in ("bad_words", "forbidden_tokens"):
            raise Unsupported("processors", f"vLLM applies {first} once")
        is_late = PROCESSORS.index(first) > PROCESSORS.index(second)
        if is_late and not any({first, second} <= kinds for kinds in _INTERCHANGEABLE):
            raise Unsupported("processors", f"vLLM applies {second} before {first}")
    fields: Json = {}
    for processor in chain:
        fields |= _fields(processor)
    if is_greedy and fields.get("temperature", 1) > 0:
        fields["temperature"] = 0
    params = SamplingParams(**fields, **others, _bad_words_token_ids=_bad_words(chain, vocab_size))
    params.verify(SimpleNamespace(max_logprobs=-1, get_vocab_size=lambda: vocab_size), None, None, None)
    return params


def _fields(processor: Json) -> Json:
    match kind := processor["kind"]:
        case "temperature":
            value = float(processor["value"])
            if value == 0 or value > 2:
                raise Unsupported("processors", "vLLM takes a temperature of at most 2, and 0 for greedy")
            return {kind: value}
        case "top_k":
            if processor["k"] == 0:
                raise Unsupported("processors", "a top-k of 0 is how vLLM is told to keep all")
            return {kind: processor["k"]}
        case "top_p" | "min_p":
            if kind == "top_p" and processor["p"] == 0:
                raise Unsupported("processors", "vLLM takes a top-p above 0")
            return {kind: float(processor["p"])}
        case "repetition_penalty":
            return {kind: float(processor["penalty"])}
        case "frequency_penalty" | "presence_penalty":
            if 2 < abs(penalty := float(processor["penalty"])) < float("inf"):
                raise Unsupported("processors", f"vLLM takes a {kind} from -2 to 2")
            return {kind: penalty}
        case "logit_bias":
            bias = {token: float(amount) for token, amount in processor["bias"]}
            if len(bias) < len(processor["bias"]):
                raise Unsupported("processors", "vLLM takes a map, which cannot name a token twice")
            return {kind: bias}
        case "allowed_tokens":
            return {"allowed_token_ids": processor["tokens"]}
    return {}


def _bad_words(chain: list[Json], vocab_size: int) -> list[list[int]] | None:
    """The ids that vLLM would get from the texts of `bad_words`. A forbidden token is a word of one."""
    words = [word for processor in chain for word in processor.get("sequences", [])]
    words += [[token] for it in chain if it["kind"] == "forbidden_tokens" for token in it["tokens"]]
    if not all(word and max(word) < vocab_size for word in words):
        raise Unsupported("processors", "vLLM takes bad words as text, and no text has these tokens")
    most, most_tokens = envs.VLLM_MAX_NUM_BAD_WORDS, envs.VLLM_MAX_BAD_WORDS_TOTAL_TOKENS
    if len(words) > most or sum(map(len, words)) > most_tokens:
        raise Unsupported(
            "processors", f"vLLM takes at most {most} bad words, of {most_tokens} tokens in all"
        )
    return words or None


def token_prompt(tokens: list[int], vocab_size: int) -> Json:
    """A token beyond the request's vocabulary is moved beyond the padded one, for vLLM to refuse."""
    return {"prompt_token_ids": [token if token < vocab_size else (1 << 30) for token in tokens]}
