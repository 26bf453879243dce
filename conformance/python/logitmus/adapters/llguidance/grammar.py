"""Hands a request's constraint to llguidance's compiler."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import llguidance

from logitmus import Automaton, Json, Refused, Unsupported
from logitmus.references import with_references

from ..lark import left_linear
from ..masks import is_on_text, left_out, parts, spellings


class _Vocabulary:
    """What `TokenizerWrapper` reads. With no EOS id, llguidance adds one after the last token."""

    bos_token_id = None

    def __init__(self, tokens: list[bytes], eos: list[int]) -> None:
        # A special token without a name is spelled FF alone, and llguidance masks only one of those.
        self.tokens = list(tokens)
        for token in sorted({token for token in eos if not tokens[token]})[1:]:
            self.tokens[token] = b"<eos-%d>" % token
        self._ids = {spelling: token for token, spelling in enumerate(tokens) if token not in eos}
        self._longest = max(map(len, tokens), default=0)
        # Whether llguidance has asked for a text that no tokens spell.
        self.has_gap = False
        self.special_token_ids = eos
        self.eos_token_id = eos[0] if eos else None

    def __call__(self, text: bytes) -> list[int]:
        """Splits a text that the grammar forces: the longest token after which the rest can be spelled."""
        ends: dict[int, int] = {len(text): len(text)}
        for start in reversed(range(len(text))):
            for end in range(start + 1, min(start + self._longest, len(text)) + 1):
                if end in ends and text[start:end] in self._ids:
                    ends[start] = end
        self.has_gap |= 0 not in ends
        tokens, start = [], 0
        while start in ends and start < len(text):
            tokens.append(self._ids[text[start : ends[start]]])
            start = ends[start]
        return tokens


def _tokenizer(vocabulary: _Vocabulary) -> llguidance.LLTokenizer:
    eos = vocabulary.special_token_ids
    try:
        return llguidance.LLTokenizer(llguidance.TokenizerWrapper(vocabulary), eos_token=eos or None)
    # A panic is no `Exception`, and its class cannot be imported.
    except BaseException as panic:
        if "PARENT_BITS" in str(panic):
            raise Unsupported("vocabulary", "its trie has no room for a token of over 1,024 bytes") from panic
        raise


@contextmanager
def new_matcher(request: Json) -> Iterator[llguidance.LLMatcher]:
    """llguidance takes it that a tokenizer can spell any text, so its answer counts only if ours could."""
    constraint, vocab_size, eos = request["constraint"], request["vocab_size"], request["eos"]
    if any(token >= vocab_size for token in eos):
        raise Unsupported("eos", "no tokenizer can be built with an EOS id that it lacks")
    lark = _concatenation(request) if constraint["kind"] == "after" else _grammar(request, constraint)
    vocabulary = _Vocabulary(spellings(request), eos)
    tokenizer = _tokenizer(vocabulary)
    # Building them tries the tokenizer on texts of llguidance's own.
    vocabulary.has_gap = False
    matcher = llguidance.LLMatcher(tokenizer, lark, log_level=0)
    if "lookarounds not supported" in matcher.get_error():
        raise Unsupported("constraint", "its patterns have no word boundaries or inner anchors")
    if matcher.is_error():
        raise refusal(matcher)
    try:
        yield matcher
    finally:
        if vocabulary.has_gap and is_on_text(constraint):
            raise Unsupported("vocabulary", "the grammar forces a text that no tokens spell")


def require_forced_bytes(request: Json, matcher: llguidance.LLMatcher) -> None:
    """llguidance spells a forced part of a character byte by byte, and skips a byte that has no token."""
    if not is_on_text(request["constraint"]):
        return
    copy = matcher.deep_copy()
    # A token that is forced by its id follows the byte FF, and is not spelled.
    forced = copy.compute_ff_bytes().partition(b"\xff")[0]
    if forced.isascii():
        return
    tokens = spellings(request)
    is_skipped = not forced.startswith(b"".join(tokens[token] for token in copy.compute_ff_tokens()))
    if is_skipped and any(bytes([byte]) not in tokens for byte in forced):
        raise Unsupported("vocabulary", "the grammar forces a byte that has no token of its own")


def refusal(matcher: llguidance.LLMatcher) -> Refused:
    """A matcher's error, without the dump of its state that follows."""
    return Refused(matcher.get_error().partition("\n")[0])


def _concatenation(request: Json) -> str:
    """A grammar whose parts are grammars of their own, each in Lark's syntax or in llguidance's JSON."""
    constraints = parts(request)
    grammars: list[Json] = [{"lark_grammar": "start: " + " ".join(f"@g{n}" for n in range(len(constraints)))}]
    for number, text in enumerate(_grammar(request, it) for it in constraints):
        (grammar,) = json.loads(text)["grammars"] if text.startswith("{") else [{"lark_grammar": text}]
        grammars.append(grammar | {"name": f"g{number}"})
    return json.dumps({"grammars": grammars})


def _grammar(request: Json, constraint: Json) -> str:
    if not is_on_text(constraint):
        return left_linear(Automaton(constraint))
    if constraint["kind"] == "json_schema":
        return str(llguidance.grammar_from("json_schema", json.dumps(constraint["schema"])))
    if constraint["kind"] == "regex":
        (grammar,) = json.loads(llguidance.grammar_from("regex", constraint["pattern"]))["grammars"]
        return str(grammar["lark_grammar"])
    # Its Lark has token references, and its converter has none. So each passes through as a rule that is
    # only itself, which the converter cannot make a lexeme of.
    references: dict[str, str] = {}

    def stand_in(token: int, is_negated: bool) -> str:
        name = f"reference_{len(references)}_"
        references[name] = f"<[^{left_out(request, token)}]>" if is_negated else f"<[{token}]>"
        return f" {name} "

    gbnf = with_references(constraint["gbnf"], stand_in)
    try:
        lark = str(llguidance.grammar_from("gbnf", gbnf + "".join(f"\n{it} ::= {it}" for it in references)))
    except ValueError as cause:
        raise Refused(str(cause)) from cause
    for name, reference in references.items():
        lark = lark.replace(f"{name}: {name}", f"{name}: {reference}")
    return lark
