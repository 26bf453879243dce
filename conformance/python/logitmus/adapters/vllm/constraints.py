"""A request's constraints as vLLM's structured outputs, and the wait for a marker as its reasoning gate."""

import json
from typing import Any

from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
from vllm.sampling_params import StructuredOutputsParams

from logitmus import Automaton, Json, Unsupported

from ..masks import tokens_by_target
from .tokenizer import SPARE

KINDS = ["trie", "automaton", "regex", "grammar", "json_schema"]
# With a rule for each state, more take xgrammar from many seconds to minutes to compile.
_MOST_STATES = 20_000


def constraints_of(request: Json, rows: int) -> list[Json | None]:
    """One for each prompt or tree."""
    own: list[Json | None] = request.get("row_constraints", [])
    if own and (len(own) != rows or "constraint" in request):
        raise Unsupported("row_constraints", "each of vLLM's requests has one constraint at most")
    return own or [request.get("constraint")] * rows


def structured_outputs(constraint: Json | None, request: Json) -> StructuredOutputsParams | None:
    match constraint:
        case None:
            return None
        case {"kind": "after"}:
            return structured_outputs(constraint["constraint"], request)
        case {"kind": "regex"}:
            return StructuredOutputsParams(regex=constraint["pattern"])
        case {"kind": "grammar"}:
            return StructuredOutputsParams(grammar=constraint["gbnf"])
        case {"kind": "json_schema"}:
            return StructuredOutputsParams(json=json.dumps(constraint["schema"]))
    return StructuredOutputsParams(grammar=_grammar(Automaton(constraint), request))


def _grammar(automaton: Automaton, request: Json) -> str:
    """A rule for each state, in the syntax of xgrammar, which is the backend that vLLM tries first."""
    if len(automaton.edges) > _MOST_STATES:
        raise Unsupported("constraint", f"the adapter spells out at most {_MOST_STATES} states")
    size = request["model"]["vocab_size"]
    named = {token for edges in automaton.edges.values() for token in edges}
    if max(named, default=0) >= size or named.intersection(request["eos"]):
        raise Unsupported("constraint", "vLLM takes grammars, and this automaton has none")
    if named.intersection(request.get("text", {}).get("special", [])):
        raise Unsupported("text.special", "vLLM's grammars never allow a special token")
    rules = [f"root ::= s{automaton.start}"]
    for state, edges in automaton.edges.items():
        choices = [f"Token({tokens}) s{target}" for target, tokens in tokens_by_target(edges).items()]
        choices += ['""'] * (state in automaton.accepting)
        # A rule cannot be empty, so a dead end asks for a character that no token spells.
        rules.append(f"s{state} ::= " + (" | ".join(choices) or '"\\U0010FFFF"'))
    return "\n".join(rules)


def reasoning_parser_of(request: Json, tokenizer: Any) -> type | None:
    """vLLM's parser for `<think>` and `</think>`, with the request's marker as the latter."""
    constraints = list(filter(None, [request.get("constraint"), *request.get("row_constraints", [])]))
    markers = {tuple(constraint.get("marker", ())) for constraint in constraints}
    if not any(constraint["kind"] == "after" for constraint in constraints):
        return None
    if len(markers) > 1 or any("marker" in constraint["constraint"] for constraint in constraints):
        raise Unsupported("constraint", "an engine has one reasoning parser, for all of its constraints")
    [marker] = markers
    if not marker or max(marker) >= request["model"]["vocab_size"] or set(marker) & set(request["eos"]):
        raise Unsupported("constraint.marker", "a parser's marker is made of ordinary tokens")
    for prompt in request.get("prompts") or [tree["prompt"] for tree in request.get("trees", [])]:
        if any(marker[: len(prompt) - at] == tuple(prompt[at:][: len(marker)]) for at in range(len(prompt))):
            raise Unsupported("constraint.marker", "vLLM's parsers look for the marker in the prompt too")
    members = {"start_token": SPARE, "end_token": tokenizer.convert_ids_to_tokens(marker[-1])}
    if len(marker) > 1:
        # Each of vLLM's parsers for a longer marker is for one model. Its gate asks about each token in turn.
        members["is_reasoning_end"] = lambda _, tokens: False
        members["is_reasoning_end_streaming"] = lambda _, tokens, _new: (
            tuple(tokens[-len(marker) :]) == marker
        )
    return type("MarkerParser", (BaseThinkingReasoningParser,), members)
