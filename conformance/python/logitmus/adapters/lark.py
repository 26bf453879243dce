"""Tries and automata in llguidance's Lark, for it and for the engines that embed it."""

from collections import defaultdict

from logitmus import Automaton

from .masks import tokens_by_target


def left_linear(automaton: Automaton) -> str:
    """One rule a state, such as `s1: s0 <[1,31]> | s1 <[2]>`. Its Earley parser prefers left recursion."""
    ways_in: dict[int, list[str]] = {state: [] for state in automaton.edges}
    ways_in[automaton.start].append('""')
    for state, edges in automaton.edges.items():
        for target, tokens in tokens_by_target(edges).items():
            ways_in[target].append(f"s{state} <[{tokens}]>")
    # A rule cannot be empty, and an edge counts even if it leads to no member. No token spells either
    # letter. With only one, llguidance would force it, and allow some token in its place.
    never = "/[xy]/"
    ends = [f"s{state}" for state in automaton.edges if state in automaton.accepting]
    ends += [f"s{state} {never}" for state in _hopeless(automaton)]
    rules = [f"s{state}: {' | '.join(ways) or never}" for state, ways in ways_in.items()]
    return "\n".join([f"start: {' | '.join(ends)}", *rules])


def _hopeless(automaton: Automaton) -> list[int]:
    """The states from which no accepting state can be reached."""
    sources = defaultdict(list)
    for state, edges in automaton.edges.items():
        for target in edges.values():
            sources[target].append(state)
    hopeful, pending = set(), list(automaton.accepting)
    while pending:
        if (state := pending.pop()) not in hopeful:
            hopeful.add(state)
            pending += sources[state]
    return [state for state in automaton.edges if state not in hopeful]
