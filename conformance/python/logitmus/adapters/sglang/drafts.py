"""A tree of a `verify` request, with the rows that the target model gives its nodes."""

import numpy as np
from numpy.typing import NDArray

from logitmus import Json, Script, Unsupported, array

from .trees import TREE_ARRAYS


class Draft:
    """`chain_length` is 0 unless the draft is for the chain verifier, which takes its `probs`."""

    def __init__(self, tree: Json, script: Script, *, is_sampled: bool) -> None:
        self.next_token, self.next_sibling, self.tokens = (
            array(it, tree[it], np.int64) for it in TREE_ARRAYS
        )
        self.prefix: list[int] = tree.get("prefix", [])
        history = [*tree["prompt"], *self.prefix]
        if not tree["prompt"] or max(history) >= script.vocab_size:
            raise Unsupported(
                "trees", "SGLang checks a prompt when it admits the request, long before a draft"
            )
        paths = self._paths()
        if is_sampled and not all(0 <= self.tokens[node] < script.vocab_size for node in paths if node):
            raise Unsupported("trees", "the target model has no embedding for a draft outside its vocabulary")
        self.depths = {node: len(path) for node, path in paths.items()}
        self.levels = 1 + max(self.depths.values())
        self.logits = np.zeros((len(self.tokens), script.vocab_size), np.float32)
        for node, path in paths.items():
            self.logits[node] = script.logits(history + path)
        self.chain_length = 0
        self.probs: NDArray[np.float32] = np.zeros(0, np.float32)
        if is_sampled and tree.get("draft_probs"):
            if list(self.depths.items()) != [(node, node) for node in range(len(self.tokens))]:
                raise Unsupported("trees", "SGLang takes a drafter's distribution only for a chain")
            self.chain_length, self.probs = self.levels, array("draft_probs", tree["draft_probs"], np.float32)
            if self.probs.shape != (self.levels - 1, script.vocab_size):
                raise Unsupported("trees", "the distributions do not fit the chain")

    def _paths(self) -> dict[int, list[int]]:
        """The tokens down to each node that the root leads to."""
        size = len(self.tokens)
        no_tree = Unsupported("trees", "no attention mask, and so no logits, can be made of what is no tree")
        if not size or len(self.next_token) != size or len(self.next_sibling) != size:
            raise no_tree
        paths: dict[int, list[int]] = {0: []}
        parents = [0]
        for parent in parents:
            node = int(self.next_token[parent])
            while node != -1:
                if node in paths or not 0 < node < size:
                    raise no_tree
                paths[node] = [*paths[parent], int(self.tokens[node])]
                parents.append(node)
                node = int(self.next_sibling[node])
        return paths
