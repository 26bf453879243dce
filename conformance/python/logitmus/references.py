"""The token references of a grammar in GBNF: `<[10]>`, `<think>`, and either after `!`."""

import re
from collections.abc import Callable

from .wire import Unsupported

# Literals, classes and comments are matched so that nothing is found inside them.
_LEXEME = re.compile(
    r"""
    "(?:\\.|[^"\\])*"? | \[(?:\\.|[^]\\])*]? | \#[^\r\n]*
    | (?P<negated>!)? (?P<reference> < (?: \[(?P<id>[0-9]+)]> )? )
    """,
    re.VERBOSE,
)


def has_references(gbnf: str) -> bool:
    return any(lexeme["reference"] for lexeme in _LEXEME.finditer(gbnf))


def with_references(gbnf: str, spell: Callable[[int, bool], str]) -> str:
    """The grammar with `spell(token, is_negated)` in place of each reference by id."""

    def rewritten(lexeme: re.Match[str]) -> str:
        if not lexeme["reference"]:
            return lexeme[0]
        if not lexeme["id"]:
            raise Unsupported("constraint.gbnf", "the adapter names a token to the engine only by its id")
        return spell(int(lexeme["id"]), bool(lexeme["negated"]))

    return _LEXEME.sub(rewritten, gbnf)
