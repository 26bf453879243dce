"""Finished sequences, in the padded tensors that `generate` returns."""

import numpy as np
import torch

from ..decoding import Hypothesis


def as_tensors(
    results: list[list[Hypothesis]], returned: int, pad: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Tokens, lengths and scores, each by prompt and rank. A missing sequence is empty, and scores -inf."""
    missing: tuple[list[int], float] = ([], -np.inf)
    rows = [
        row
        for found in results
        for row in [(it.tokens, it.score) for it in found] + [missing] * (returned - len(found))
    ]
    lengths = [len(tokens) for tokens, _ in rows]
    longest, shape = max(lengths), (len(results), returned)
    padded = np.array([tokens + [pad] * (longest - len(tokens)) for tokens, _ in rows], np.int64)
    return (
        torch.from_numpy(padded).view(*shape, longest),
        torch.from_numpy(np.array(lengths)).view(shape),
        torch.from_numpy(np.array([score for _, score in rows], np.float32)).view(shape),
    )


class Trace:
    """Each row's parent and token at each step, from which `beam_indices` follows."""

    def __init__(self, vocab_size: int) -> None:
        self._vocab_size = vocab_size
        self._steps: list[torch.Tensor] = []

    def add(self, parents: torch.Tensor, tokens: torch.Tensor) -> None:
        self._steps.append(parents * self._vocab_size + tokens)

    def rows_of(self, tokens: torch.Tensor, lengths: torch.Tensor, width: int) -> torch.Tensor:
        """For each token, the row whose logits it was chosen from; -1 for padding."""
        prompts, _, longest = tokens.shape
        firsts = width * torch.arange(prompts, device=tokens.device)[:, None]
        rows = firsts[..., None].expand_as(tokens).clone()
        for step in range(1, longest):
            wanted = rows[..., step - 1] * self._vocab_size + tokens[..., step - 1]
            matches = self._steps[step - 1].view(prompts, 1, width) == wanted[..., None]
            # An empty slot may match too, but live beams come first, and so does the match of `argmax`.
            rows[..., step] += matches.byte().argmax(dim=2)
        is_padding = torch.arange(longest, device=tokens.device) >= lengths[..., None]
        return rows.masked_fill(is_padding, -1).int()
