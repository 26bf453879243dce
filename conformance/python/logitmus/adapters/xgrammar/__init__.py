"""xgrammar: its real compiler, matcher, tree traversal and CPU mask kernel.

Tries and automata are grammars of `Token(...)` rules, one for each state. `after` is such a grammar that
waits for the marker, joined to the inner constraint by `Grammar.concat`. A tree is traversed over zeros and
over ones, which shows the rows that are left unwritten.
"""
