"""Hands a request's constraint to xgrammar's compiler."""

import json

import xgrammar

from logitmus import Automaton, Json, Unsupported
from logitmus.references import with_references

from ..masks import left_out, parts, spellings, tokens_by_target
from ..releases import release

# With a rule for each state, more take xgrammar from many seconds to minutes to compile.
_MOST_STATES = 20_000


def compile_constraint(request: Json) -> xgrammar.CompiledGrammar:
    try:
        return _compile(request)
    except RuntimeError as refusal:
        if "Group modifier flag is not supported" in str(refusal):
            raise Unsupported("constraint", "its patterns have no flags, such as (?i)") from refusal
        raise


def _compile(request: Json) -> xgrammar.CompiledGrammar:
    constraint = request["constraint"]
    vocabulary = spellings(request)
    tokenizer = xgrammar.TokenizerInfo(vocabulary, stop_token_ids=request["eos"])
    compiler = xgrammar.GrammarCompiler(tokenizer, max_threads=1)
    if constraint["kind"] == "regex":
        return compiler.compile_regex(constraint["pattern"])
    if constraint["kind"] == "grammar":
        return compiler.compile_grammar(_with_macros(request, constraint["gbnf"]))
    if constraint["kind"] == "json_schema":
        return compiler.compile_json_schema(json.dumps(constraint["schema"]))
    if constraint["kind"] == "after":
        grammars = [_grammar(request, part, vocabulary) for part in parts(request)]
        return compiler.compile_grammar(xgrammar.Grammar.concat(*grammars))
    return compiler.compile_grammar(_right_linear(Automaton(constraint), vocabulary))


def _grammar(request: Json, constraint: Json, vocabulary: list[bytes]) -> xgrammar.Grammar:
    if constraint["kind"] == "regex":
        return xgrammar.Grammar.from_regex(constraint["pattern"])
    if constraint["kind"] == "grammar":
        return xgrammar.Grammar.from_ebnf(_with_macros(request, constraint["gbnf"]))
    if constraint["kind"] == "json_schema":
        return xgrammar.Grammar.from_json_schema(json.dumps(constraint["schema"]))
    return xgrammar.Grammar.from_ebnf(_right_linear(Automaton(constraint), vocabulary))


def _with_macros(request: Json, gbnf: str) -> str:
    """Token references as xgrammar writes them."""

    def macro(token: int, is_negated: bool) -> str:
        if release("xgrammar") < (0, 2):
            raise Unsupported("constraint.gbnf", "this release has no macros for tokens")
        return f" ExcludeToken({left_out(request, token)})" if is_negated else f" Token({token})"

    return with_references(gbnf, macro)


def _right_linear(automaton: Automaton, vocabulary: list[bytes]) -> str:
    """One rule a state, such as `s0 ::= Token(1,31) s1 | ""`. Old releases name a token by its spelling."""
    if len(automaton.edges) > _MOST_STATES:
        raise Unsupported("constraint", f"the adapter spells out at most {_MOST_STATES} states")
    rules = [f"root ::= s{automaton.start}"]
    for state, edges in automaton.edges.items():
        if release("xgrammar") >= (0, 2):
            alternatives = [
                f"Token({tokens}) s{target}" for target, tokens in tokens_by_target(edges).items()
            ]
        else:
            alternatives = [f'"{vocabulary[token].decode()}" s{target}' for token, target in edges.items()]
        if state in automaton.accepting:
            alternatives.append('""')
        # A rule cannot be empty, so a dead end asks for a text that no token spells.
        rules.append(f"s{state} ::= " + (" | ".join(alternatives) or '"dead end"'))
    return "\n".join(rules)
