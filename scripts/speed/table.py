"""A catalogue as a sparse table, and the two peers that search it."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray


class Table:
    """A trie in compressed sparse rows, one table a level. A node's number is that of the edge to it."""

    def __init__(self, ids: NDArray[np.int32]) -> None:
        first, length = ids.min(axis=0), ids.shape[1]
        self._bits = bits = int((ids - first).max()).bit_length()
        assert bits * length < 64, "an id must fit one integer"
        keys = np.zeros(len(ids), np.int64)
        for codes in (ids - first).T:
            keys = keys << bits | codes
        keys.sort()
        self._first: list[int] = first.tolist()
        # For each level: its nodes' prefixes, where each one's edges start, and the edges' tokens.
        self._prefixes: list[NDArray[np.int64]] = []
        self._offsets: list[torch.Tensor] = []
        self._tokens: list[torch.Tensor] = []
        nodes = np.zeros(1, np.int64)
        for level in range(length):
            edges = keys >> bits * (length - 1 - level)
            edges = edges[np.diff(edges, prepend=-1) != 0]
            self._prefixes.append(nodes)
            self._offsets.append(
                torch.from_numpy(np.append(np.searchsorted(edges >> bits, nodes), len(edges)))
            )
            self._tokens.append(torch.from_numpy((edges & (1 << bits) - 1) + first[level]))
            nodes = edges
        self._most_edges = [int(offsets.diff().max()) for offsets in self._offsets]

    def callback(self, start: int) -> Callable[[int, torch.Tensor], torch.Tensor]:
        """A `prefix_allowed_tokens_fn`: one binary search, and a view, which is quicker than a list."""
        offsets = [offsets.numpy() for offsets in self._offsets]

        def allowed(_: int, row: torch.Tensor) -> torch.Tensor:
            key, tokens = 0, row.tolist()[start:]
            for token, first in zip(tokens, self._first, strict=False):
                key = key << self._bits | token - first
            level = len(tokens)
            node = self._prefixes[level].searchsorted(key)
            return self._tokens[level][offsets[level][node] : offsets[level][node + 1]]

        return allowed

    def search(self, logits: torch.Tensor, width: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Beam search as in STATIC (github.com/youtube/static-constraint-decoding), with no loop over beams.

        Every beam reads as many edges as its level's widest node has, and gathers only their values. STATIC
        masks whole rows at the first two levels; a gather looks at fewer values. Gives sequences and sums.
        """
        prompts = len(logits) // width
        nodes, sums = torch.zeros(prompts, 1, dtype=torch.long), torch.zeros(prompts, 1)
        sequences = torch.zeros(prompts, 1, 0, dtype=torch.long)
        for offsets, tokens, most in zip(self._offsets, self._tokens, self._most_edges, strict=True):
            # At the first step a prompt has one beam.
            values = logits.view(prompts, width, -1)[:, : nodes.shape[1]].log_softmax(dim=2)
            edges = offsets[nodes][..., None] + torch.arange(most)
            is_surplus = edges >= offsets[nodes + 1][..., None]
            edges.clamp_(max=len(tokens) - 1)
            candidates = values.gather(2, tokens[edges]).add_(sums[..., None])
            del values
            sums, best = candidates.masked_fill_(is_surplus, -torch.inf).flatten(1).topk(width)
            nodes = edges.flatten(1).gather(1, best)
            stems = sequences.take_along_dim((best // most)[..., None], dim=1)
            sequences = torch.cat([stems, tokens[nodes][..., None]], dim=2)
        return sequences, sums
