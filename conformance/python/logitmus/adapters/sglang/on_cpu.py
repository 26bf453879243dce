"""Without a GPU, SGLang finds no kernel for some steps. This points each at its form in Triton."""

import importlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch
from sglang.kernels.ops.sampling import murmur_hash, renorm_triton
from sglang.kernels.ops.speculative import cache_locs, spec_tree, target_only_sampling
from sglang.srt.layers import sampler
from sglang.srt.speculative import eagle_utils

from ..triton_interpreter import mend
from ..triton_replay import replay_paths

Renormalise = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def install() -> None:
    mend()
    replay_paths()
    # These modules take their Triton kernels on an Intel GPU, and the rest are those for an AMD GPU.
    cache_locs._is_xpu = spec_tree._is_xpu = True
    with mock.patch("sglang.srt.utils.is_xpu", return_value=True):
        importlib.import_module("sglang.kernels.ops.speculative.reconstruct_tree")
    eagle_utils.tree_speculative_sampling_target_only = (
        target_only_sampling.tree_speculative_sampling_target_only_triton
    )
    # It refuses a tensor that is not on a GPU.
    renorm_triton._prepare_probs = torch.Tensor.contiguous
    eagle_utils.top_k_renorm_prob = _once_for_equal_rows(renorm_triton.top_k_renorm_probs_triton)
    eagle_utils.top_p_renorm_prob = _once_for_equal_rows(renorm_triton.top_p_renorm_probs_triton)
    sampler.murmur_hash32 = murmur_hash.murmur_hash32 = murmur_hash32


def _once_for_equal_rows(renormalise: Renormalise) -> Renormalise:
    """The interpreter takes a row at a time, and a case about frequencies repeats a few rows many times."""

    def each_distinct(probs: torch.Tensor, cuts: torch.Tensor) -> torch.Tensor:
        keys = [(row.tobytes(), cut) for row, cut in zip(probs.numpy(), cuts.tolist(), strict=True)]
        rows = {key: row for row, key in enumerate(keys)}
        places, distinct = {key: place for place, key in enumerate(rows)}, list(rows.values())
        return renormalise(probs[distinct], cuts[distinct])[[places[key] for key in keys]]

    return each_distinct


def murmur_hash32(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """The noise of seeded sampling. It equals SGLang's kernel, which is too slow in the interpreter."""

    def rotated(words: Any, bits: int) -> Any:
        return words << bits | words >> 32 - bits

    seed = seeds.numpy().astype(np.uint64)[:, None]
    state: Any = np.uint32(0)
    for block in (seed, seed >> 32, positions.numpy()[:, None], columns.numpy()):
        mixed = rotated(block.astype(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
        state = rotated(state ^ mixed, 13) * 5 + 0xE6546B64
    state ^= 16
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return torch.from_numpy(state ^ state >> 16)
