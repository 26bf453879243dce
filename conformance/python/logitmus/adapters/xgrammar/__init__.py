"""xgrammar: its real compiler, matcher, tree traversal and CPU mask kernel."""
