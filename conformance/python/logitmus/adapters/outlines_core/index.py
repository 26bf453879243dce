"""Compiles a request's constraint into an `Index` of outlines-core."""

import json
from collections import defaultdict

from outlines_core import Index, Vocabulary, json_schema

from logitmus import Json, Refused, Unsupported

from ..masks import is_on_text, spellings

# A vocabulary's ids beyond the request's: an EOS if it has none, and a token for each byte.
EXTRA_TOKENS = 1 + 256

# Each character more doubles the time to build the index of a bare string. This many take about 5 s.
_LONGEST_STRING = 16


def new_index(request: Json) -> Index:
    spelled = spellings(request)
    vocabulary = _vocabulary(request, spelled)
    try:
        return Index(_regex(request["constraint"], spelled), vocabulary)
    except ValueError as refusal:
        if "is incompatible with the regex" in str(refusal):
            raise Unsupported("constraint", "by design, an index with a dead end is refused") from refusal
        raise Refused(str(refusal)) from refusal


def _vocabulary(request: Json, spelled: list[bytes]) -> Vocabulary:
    eos, *others = request["eos"] or [request["vocab_size"]]
    if others:
        raise Unsupported("eos", "a vocabulary of outlines-core has one EOS id")
    ids = defaultdict(list)
    for token, spelling in enumerate(spelled):
        if token != eos:
            ids[spelling].append(token)
    if is_on_text(request["constraint"]):
        # It refuses a vocabulary that cannot go on from every state. A real one can, as it has every byte.
        for byte in range(256):
            ids.setdefault(bytes([byte]), [request["vocab_size"] + 1 + byte])
    return Vocabulary(eos, dict(ids))


def _regex(constraint: Json, spelled: list[bytes]) -> str:
    if constraint["kind"] == "regex":
        return str(constraint["pattern"])
    if constraint["kind"] == "json_schema":
        schema = constraint["schema"]
        regex = str(json_schema.build_regex_from_schema(json.dumps(schema, ensure_ascii=False)))
        if regex.startswith('"(') and schema.get("maxLength", 0) > _LONGEST_STRING:
            raise Unsupported("constraint.schema", f"a maxLength over {_LONGEST_STRING} takes too long")
        return regex
    if not constraint["sequences"]:
        raise Unsupported("constraint.sequences", "by design, an index with a dead end is refused")
    # The engine drops an alternative that comes after its own prefix. This order is the adapter's to choose.
    members = sorted(constraint["sequences"], key=len, reverse=True)
    return "|".join("".join(spelled[token].decode() for token in member) for member in members)
