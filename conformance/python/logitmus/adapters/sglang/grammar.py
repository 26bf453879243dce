"""Hands a request's constraints to one of SGLang's grammar backends."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import llguidance
import xgrammar
from sglang.srt.constrained import llguidance_backend
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject, create_grammar_backend
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.runtime_context import get_exec, get_server_args

from logitmus import Automaton, Json, Refused, Unsupported
from logitmus.references import has_references

from ..llguidance import grammar as lark
from ..masks import is_on_text, spellings
from ..xgrammar import grammar as ebnf


class Grammars:
    """A grammar backend for the request's vocabulary, and each row's constraint in SGLang's terms."""

    def __init__(self, request: Json, vocab_size: int, rows: int) -> None:
        self._request: Json = request | {"vocab_size": vocab_size}
        self._constraints = request.get("row_constraints") or [request.get("constraint")] * rows
        if len(self._constraints) != rows or (request.get("row_constraints") and "constraint" in request):
            raise Unsupported("row_constraints", "each of SGLang's requests has one constraint or none")
        self._is_xgrammar = get_exec().kernel.grammar_backend == "xgrammar"
        self._forced: Any = None
        self.backend: Any = None
        given = [constraint for constraint in self._constraints if constraint]
        if not given:
            return
        self._spellings = spellings(self._request | {"constraint": max(given, key=is_on_text)})
        self.backend = self._new_backend()
        markers = {tuple(it["marker"]) for it in given if it["kind"] == "after"}
        if len(markers) > 1:
            raise Unsupported("row_constraints", "the adapter gives an engine one end of reasoning")
        if markers:
            self.backend = _waiting_for(list(*markers), self.backend)

    def _new_backend(self) -> Any:
        vocab_size, eos = self._request["vocab_size"], self._request["eos"]
        if any(token >= vocab_size for token in eos):
            raise Unsupported("eos", "no tokenizer can be built with an EOS id that it lacks")
        # A tokenizer of transformers would lose tokens that have the same bytes, or none.
        if self._is_xgrammar:
            info = xgrammar.TokenizerInfo(self._spellings, stop_token_ids=eos)
            tokenizer = SimpleNamespace(init_xgrammar=lambda: (info, None))
            return create_grammar_backend(get_server_args(), tokenizer, vocab_size, set(eos))
        if not eos:
            raise Unsupported("eos", "the adapter does not drive llguidance without an EOS id")
        if not is_on_text(self._request["constraint"]):
            # Any spellings will do. llguidance can roll back a forced id only if they have these lengths.
            self._spellings = [b"t[%d]" % token for token in range(vocab_size)]
        self._forced = lark._Vocabulary(self._spellings, eos)
        tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(self._forced), eos_token=eos)
        with mock.patch.object(llguidance_backend, "_create_llguidance_tokenizer", return_value=tokenizer):
            return create_grammar_backend(get_server_args(), None, vocab_size, set(eos))

    @property
    def forces_text(self) -> bool:
        return self._forced is not None and is_on_text(self._request["constraint"])

    def is_late(self, row: int) -> bool:
        return bool(self._constraints[row]) and self._constraints[row]["kind"] == "after"

    def parameters(self, row: int) -> dict[str, str]:
        """The sampling parameter that constrains a row, if any does."""
        if not (constraint := self._constraints[row]):
            return {}
        if self.is_late(row):
            constraint = constraint["constraint"]
        if constraint["kind"] == "after":
            raise Unsupported("constraint.constraint", "SGLang waits for one end of reasoning")
        if constraint["kind"] == "json_schema":
            return {"json_schema": json.dumps(constraint["schema"])}
        if constraint["kind"] == "regex":
            # SGLang reads an empty parameter as none.
            return {"regex": constraint["pattern"] or "()"}
        if constraint["kind"] == "grammar" and not has_references(constraint["gbnf"]):
            return {"ebnf": constraint["gbnf"] or " "}
        if not self._is_xgrammar:
            if not is_on_text(constraint) and len(Automaton(constraint).edges) > ebnf._MOST_STATES:
                raise Unsupported("constraint", f"the adapter spells out at most {ebnf._MOST_STATES} states")
            return {"ebnf": lark._grammar(self._request, constraint)}
        if constraint["kind"] == "grammar":
            return {"ebnf": ebnf._with_macros(self._request, constraint["gbnf"])}
        return {"ebnf": ebnf._right_linear(Automaton(constraint), self._spellings)}

    def matcher(self, row: int, prefix: list[int]) -> Any:
        """A row's grammar object after a prefix, by the calls that the scheduler makes."""
        for name, text in self.parameters(row).items():
            key = name.removesuffix("_schema"), text
            matcher, is_cached = self.backend.get_cached_or_future_value(key, self.is_late(row))
            if not is_cached:
                matcher = matcher.result()
                self.backend.set_cache(key, matcher.copy())
            if isinstance(matcher, InvalidGrammarObject):
                raise Refused(matcher.error_message)
            try:
                for token in prefix:
                    matcher.accept_token(token)
            except ValueError as cause:
                raise Refused(str(cause)) from cause
            return matcher
        return None

    @contextmanager
    def within_limits_of_llguidance(self) -> Iterator[None]:
        """It takes it that a tokenizer can spell any text, so its answer counts only if ours could."""
        if self._forced:
            self._forced.has_gap = False
        try:
            yield
        except ValueError as cause:
            if str(cause).startswith("NoExtensionBias"):
                raise Unsupported("constraint", "by design, a dead end is an error of llguidance") from cause
            raise
        finally:
            if self.forces_text and self._forced.has_gap:
                raise Unsupported("vocabulary", "the grammar forces a text that no tokens spell")


def _waiting_for(marker: list[int], backend: Any) -> Any:
    """SGLang's reasoning wrapper, for a model that ends its reasoning with `marker`."""
    detector = SimpleNamespace(
        think_end_token="", get_think_end_token_ids=lambda _: marker, get_answer_frame=lambda: None
    )
    try:
        return ReasonerGrammarBackend(backend, SimpleNamespace(detector=detector), tokenizer=None)
    except ValueError as cause:
        raise Refused(str(cause)) from cause
