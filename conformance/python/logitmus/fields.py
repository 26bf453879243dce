"""Finds the parts of a request that an adapter did not declare, so that none is silently ignored."""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from .references import has_references
from .wire import Json, Unsupported

# What an omitted field means, where that is the same in every operation.
DEFAULTS: Json = {
    "beam_groups": 1,
    "count": 1,
    "diversity_penalty": 0.0,
    "diversity_rate": 0.0,
    "early_stopping": "heuristic",
    "eos": [],
    "histories": [],
    "ignore_eos": False,
    "length_penalty": 1.0,
    "min_new_tokens": 0,
    "prefix": [],
    "processors": [],
    "row_constraints": [],
    "row_processors": [],
    "stop_sequences": [],
    "stop_strings": [],
    "then": [],
}

# The fields of each kind of constraint and processor.
KINDS: Mapping[str, Collection[str]] = {
    "trie": ["sequences"],
    "automaton": ["start", "accepting", "edges"],
    "regex": ["pattern"],
    "grammar": ["gbnf"],
    "json_schema": ["schema"],
    "after": ["marker", "constraint"],
    "temperature": ["value"],
    "top_k": ["k"],
    "top_p": ["p"],
    "min_p": ["p"],
    "typical_p": ["p"],
    "min_keep": ["count", "processor"],
    "repetition_penalty": ["penalty"],
    "frequency_penalty": ["penalty"],
    "presence_penalty": ["penalty"],
    "penalty_window": ["size", "processor"],
    "no_repeat_ngram": ["size"],
    "bad_words": ["sequences"],
    "logit_bias": ["bias"],
    "allowed_tokens": ["tokens"],
    "forbidden_tokens": ["tokens"],
}

# What else an adapter declares among its kinds.
FEATURES = ["seed", "draws", "token_references", "draft_probs"]

# The fields of every other nested object, by the name of the field that holds it.
_ROW = ["fill", "set", "seed"]
OBJECTS: Mapping[str, Collection[str]] = {
    "model": ["vocab_size", "rows", "default"],
    "rows": ["history", "logits"],
    "logits": _ROW,
    "default": [*_ROW, "prompted", "role"],
    "draft": ["model", "length"],
    "text": ["special", "keep_special", "stream"],
    "trees": ["prompt", "prefix", "next_token", "next_sibling", "draft_tokens"],
    "script": ["accept", "rollback"],
    "fill": ["buffer", "row"],
}


def declared_only(request: Json, fields: Collection[str], kinds: Collection[str]) -> Json:
    """The request with the defaults of `fields` filled in. Raises `Unsupported` if it holds anything else."""
    for name, value in request.items():
        if name in fields:
            _check_nested(name, name, value, kinds)
        elif name not in DEFAULTS or value != DEFAULTS[name]:
            raise Unsupported(name, f"the adapter does not drive {name}")
    return {name: copy.copy(DEFAULTS[name]) for name in fields if name in DEFAULTS} | request


def _check_nested(field: str, name: str, value: Any, kinds: Collection[str]) -> None:
    for path, nested in _objects(field, value):
        known = OBJECTS.get(name, ())
        if "kind" in nested:
            if nested["kind"] not in kinds:
                raise Unsupported(f"{path}.kind", f"the adapter does not drive {nested['kind']}")
            if "token_references" not in kinds and has_references(nested.get("gbnf", "")):
                raise Unsupported(f"{path}.gbnf", "the adapter does not drive token references")
            known = ["kind", *KINDS[nested["kind"]]]
        elif name == "trees" and "draft_probs" in kinds:
            known = [*known, "draft_probs"]
        elif name == "random":
            known = [source for source in ("seed", "draws") if source in kinds]
        for key, item in nested.items():
            if key not in known:
                raise Unsupported(f"{path}.{key}", f"the adapter does not drive {name}.{key}")
            # A schema is a document of its own, whose keywords are the engine's to refuse.
            if key != "schema":
                _check_nested(f"{path}.{key}", key, item, kinds)


def _objects(path: str, value: Any) -> Iterator[tuple[str, Json]]:
    """The objects in a value, at any depth of lists. A list that starts with a number holds none."""
    if isinstance(value, dict):
        yield path, value
    elif isinstance(value, list) and value and isinstance(value[0], dict | list | None):
        for index, item in enumerate(value):
            yield from _objects(f"{path}[{index}]", item)
