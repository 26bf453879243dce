"""Constraints over tokens, as `prefix_allowed_tokens_fn`."""

import math

import torch
import transformers

from logitmus import Automaton, Json, Unsupported

KINDS = ["trie", "automaton", "after"]


class _Language:
    """One prompt's constraint. With none, every token is allowed."""

    def __init__(self, constraint: Json | None, vocab_size: int, eos: list[int]) -> None:
        self._vocab_size, self._eos = vocab_size, eos
        self._markers: list[list[int]] = []
        while constraint is not None and constraint["kind"] == "after":
            self._markers.append(constraint["marker"])
            constraint = constraint["constraint"]
        self._automaton = None if constraint is None else Automaton(constraint)

    def allowed_after(self, tokens: list[int]) -> list[int] | None:
        """None if the tokens have left the constraint."""
        if self._automaton is None:
            return list(range(self._vocab_size))
        for marker in self._markers:
            starts = (start for start in range(len(tokens)) if tokens[start : start + len(marker)] == marker)
            if (start := next(starts, None)) is None:
                return [token for token in range(self._vocab_size) if token not in self._eos]
            tokens = tokens[start + len(marker) :]
        if (state := self._automaton.state_after(tokens)) is None:
            return None
        return [*self._automaton.edges[state], *(self._eos if state in self._automaton.accepting else [])]


class Constraints:
    """Those of a request's prompts. They see each row from `start` on."""

    def __init__(self, request: Json, start: int) -> None:
        vocab_size, self._eos, self._start = request["model"]["vocab_size"], request["eos"], start
        self._has_stop_rules = bool(request.get("stop_sequences") or request.get("stop_strings"))
        prompts, own = len(request["prompts"]), request.get("row_constraints")
        if own and ("constraint" in request or len(own) != prompts):
            raise Unsupported("row_constraints", "each prompt has one constraint or none")
        self._languages = (
            [_Language(constraint, vocab_size, self._eos) for constraint in own]
            if own
            else [_Language(request["constraint"], vocab_size, self._eos)] * prompts
        )

    def allowed(self, prompt: int, history: torch.Tensor) -> list[int]:
        tokens = self._languages[prompt].allowed_after(history[self._start :].tolist())
        if tokens is None:
            # transformers also asks about filler and rows that have ended, and raises on an empty answer.
            return self._eos or [0]
        if not tokens and self._has_stop_rules:
            raise Unsupported(
                "constraint", "the adapter cannot tell a row in a dead end from one that a stop rule ended"
            )
        return tokens

    def meet_a_late_ban(self, input_ids: torch.Tensor, scores: torch.Tensor) -> bool:
        """Whether all that some prompt's constraint allows is banned, though the constraint should win."""
        prompts = len(self._languages)
        for language, histories, rows in zip(
            self._languages, input_ids.chunk(prompts), scores.chunk(prompts), strict=True
        ):
            # A row that has left the constraint is filler, or has ended.
            allowed = [
                value
                for history, row in zip(histories[:, self._start :].tolist(), rows, strict=True)
                for value in row[language.allowed_after(history) or []].tolist()
            ]
            # Where the constraint has won, its tokens were 0 before the later ban.
            if set(allowed) - {0} == {-math.inf}:
                return True
        return False


class LateConflict(transformers.LogitsProcessor):  # type: ignore[misc]
    """Changes nothing. A constraint wins only over the bans that precede it, which no profile can say."""

    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._constraints.meet_a_late_ban(input_ids, scores):
            raise Unsupported("processors", "no value of stop.conflict says that only earlier bans give way")
        return scores
