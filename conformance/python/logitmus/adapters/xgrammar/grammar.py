"""Hands a request's constraint to xgrammar's compiler."""

from collections import defaultdict

import xgrammar

from logitmus import Automaton, Json, Unsupported

KINDS = ["trie", "automaton", "regex", "grammar"]


def compile_constraint(request: Json) -> xgrammar.CompiledGrammar:
    constraint, vocab_size = request["constraint"], request["vocab_size"]
    if constraint["kind"] in ("trie", "automaton"):
        # The grammar names tokens by id, so their spellings only have to differ.
        spellings = [b"t%07d" % token for token in range(vocab_size)]
    elif len(request.get("vocabulary", [])) == vocab_size:
        spellings = [bytes.fromhex(spelling) for spelling in request["vocabulary"]]
    else:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    tokenizer = xgrammar.TokenizerInfo(spellings, stop_token_ids=request["eos"])
    compiler = xgrammar.GrammarCompiler(tokenizer, max_threads=1)
    if constraint["kind"] == "regex":
        return compiler.compile_regex(constraint["pattern"])
    if constraint["kind"] == "grammar":
        return compiler.compile_grammar(constraint["gbnf"])
    return compiler.compile_grammar(_right_linear(Automaton(constraint)))


def _right_linear(automaton: Automaton) -> str:
    """One rule a state, such as `s0 ::= Token(1, 31) s1 | ""`."""
    rules = [f"root ::= s{automaton.start}"]
    for state, edges in automaton.edges.items():
        tokens_to = defaultdict(list)
        for token, target in edges.items():
            tokens_to[target].append(str(token))
        alternatives = [f"Token({', '.join(tokens)}) s{target}" for target, tokens in tokens_to.items()]
        if state in automaton.accepting:
            alternatives.append('""')
        # A rule cannot be empty, so a dead end asks for a text that no token spells.
        rules.append(f"s{state} ::= " + (" | ".join(alternatives) or '"dead end"'))
    return "\n".join(rules)
