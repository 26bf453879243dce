"""Turns a chain of processors into options of `generate_batch`."""

from collections.abc import Sequence

from logitmus import Json, Unsupported

PENALTIES_AND_BANS = ["repetition_penalty", "no_repeat_ngram", "bad_words", "forbidden_tokens"]
SAMPLER = ["top_k", "temperature", "top_p"]

# Each kind's option, its field, and its stage in the engine's fixed order. Kinds of one stage commute.
_OPTIONS = {
    "repetition_penalty": ("repetition_penalty", "penalty", 0),
    "no_repeat_ngram": ("no_repeat_ngram_size", "size", 0),
    "top_k": ("sampling_topk", "k", 1),
    "temperature": ("sampling_temperature", "value", 1),
    "top_p": ("sampling_topp", "p", 2),
}


def spelled(field: str, sequences: list[list[int]], names: Sequence[str]) -> list[list[str]]:
    """The engine takes tokens by name."""
    if any(token >= len(names) for sequence in sequences for token in sequence):
        raise Unsupported(field, "a token outside the vocabulary has no name")
    return [[names[token] for token in sequence] for sequence in sequences]


def as_options(chain: list[Json]) -> Json:
    """`suppress_sequences` still holds ids."""
    options: Json = {"suppress_sequences": []}
    reached = 0
    for index, spec in enumerate(chain):
        option, field, stage = _OPTIONS.get(spec["kind"], ("", "", 0))
        if stage < reached or option in options:
            raise Unsupported(
                f"processors[{index}]", "the engine applies each processor once, in its own order"
            )
        reached = stage
        if spec["kind"] == "bad_words":
            options["suppress_sequences"] += spec["sequences"]
        elif spec["kind"] == "forbidden_tokens":
            options["suppress_sequences"] += [[token] for token in spec["tokens"]]
        else:
            options[option] = spec[field]
    return options
