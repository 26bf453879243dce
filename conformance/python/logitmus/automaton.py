"""A constraint over tokens as a table, from which to build an engine's own form of it."""

from collections.abc import Iterable

from .wire import Json, Unsupported


class Automaton:
    """A `trie` or an `automaton` constraint. `edges[state][token]` is a state; each has a row."""

    def __init__(self, constraint: Json) -> None:
        self.start: int = constraint.get("start", 0)
        self.accepting: set[int] = set(constraint.get("accepting", []))
        self.edges: dict[int, dict[int, int]] = {self.start: {}}
        for sequence in constraint.get("sequences", []):
            state = self.start
            for token in sequence:
                state = self.edges[state].setdefault(token, len(self.edges))
                self.edges.setdefault(state, {})
            self.accepting.add(state)
        for state, token, target in constraint.get("edges", []):
            self.edges.setdefault(target, {})
            if self.edges.setdefault(state, {}).setdefault(token, target) != target:
                raise Unsupported("constraint.edges", f"state {state} has two edges for token {token}")

    def state_after(self, tokens: Iterable[int]) -> int | None:
        """The state that `tokens` lead to from the start, or None if they leave the constraint."""
        state = self.start
        for token in tokens:
            if token not in self.edges[state]:
                return None
            state = self.edges[state][token]
        return state
