"""`verify`, by the steps that SGLang's speculative workers take after the target model has run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.host_verify_tree import HostVerifyTree
from sglang.srt.sampling.verify_rows import VerifyRows
from sglang.srt.speculative import eagle_utils

from logitmus import Json, Script, Unsupported

from .batch import new_requests, sampling_info
from .drafts import Draft
from .engine import ScriptedEngine
from .environment import DEVICE
from .grammar import Grammars
from .parameters import rows_of


@dataclass
class _Attempt:
    """One verification of one tree. `draws` has two for each level, if they are given."""

    draft: Draft
    request: Any
    draws: list[float]
    tokens: list[int] | None = None
    nodes: list[int] | None = None


def verify(engine: ScriptedEngine, request: Json) -> Json:
    script, count, trees = Script(request["model"]), request["count"], request["trees"]
    if not trees or not count:
        raise Unsupported("trees", "a batch has at least one request")
    grammars = Grammars(request, script.vocab_size, len(trees))
    attempts = []
    for index, (tree, row) in enumerate(zip(trees, rows_of(request, len(trees)), strict=True)):
        draft = Draft(tree, script, is_sampled="random" in request)
        requests = new_requests(row, count, script.vocab_size, tree["prompt"], draft.prefix, request["eos"])
        # A walk leaves a matcher as it was, so the repeats can share one.
        matcher = grammars.matcher(index, draft.prefix)
        for each, draws in zip(requests, _draws(request, index, draft), strict=True):
            each.grammar = matcher
            attempts.append(_Attempt(draft, each, draws))
    # The chain verifier takes chains of one length, and the tree verifiers any trees.
    for length in {attempt.draft.chain_length for attempt in attempts}:
        _verify(engine, [it for it in attempts if it.draft.chain_length == length], script.vocab_size)
    outputs = [{"tokens": attempt.tokens, "nodes": attempt.nodes} for attempt in attempts]
    return {"outputs": [outputs[start : start + count] for start in range(0, len(outputs), count)]}


def _draws(request: Json, index: int, draft: Draft) -> list[list[float]]:
    given, count, each = request.get("random", {}).get("draws"), request["count"], 2 * draft.levels
    if given is None:
        return [[]] * count
    if len(given) != len(request["trees"]) or len(given[index]) < count * each:
        raise Unsupported("random.draws", "too few draws fill no tensor")
    return [given[index][start : start + each] for start in range(0, count * each, each)]


def _verify(engine: ScriptedEngine, attempts: list[_Attempt], vocab_size: int) -> None:
    requests, tree = [it.request for it in attempts], _as_tensors([it.draft for it in attempts])
    batch = SimpleNamespace(
        reqs=requests,
        sampling_info=sampling_info(requests, vocab_size),
        seq_lens=torch.tensor([request.seqlen - 1 for request in requests], device=DEVICE),
        forward_mode=ForwardMode.TARGET_VERIFY,
        device=DEVICE,
        return_logprob=False,
    )
    rows = VerifyRows.tree(tree, full_mask=True)
    step = engine.scheduler.tp_worker.model_runner.sampling_pipeline.bind_verify(batch, rows)
    host_tree = HostVerifyTree.from_device(rows.next_child, rows.next_sibling, rows.draft_tokens)
    output = LogitsProcessorOutput(next_token_logits=tree.logits)
    logits, info = step.adjust(output, host_tree=host_tree if step.needs_host_tree else None, barrier=None)

    def accept() -> list[list[Any]]:
        results = eagle_utils.eagle_sample(tree, batch, output, logits, info, watermark=False)
        return [result.tolist() for result in results]

    get_context().override("logitmus", speculative_use_rejection_sampling=tree.draft_probs is not None)
    if attempts[0].draws:
        # It takes one draw for the bonus token, and ours depends on the level. A first call finds that.
        with _given_draws(attempts, [1] * len(attempts), rows.width):
            _, lengths, _ = accept()
        with _given_draws(attempts, lengths, rows.width):
            predicted, lengths, paths = accept()
    else:
        predicted, lengths, paths = accept()
    for attempt, length, path in zip(attempts, lengths, paths, strict=True):
        attempt.tokens = _through_stop(attempt.request, [predicted[row] for row in path[:length]])
        attempt.nodes = [row % rows.width for row in path[1:length]][: len(attempt.tokens)]


def _as_tensors(drafts: list[Draft]) -> Any:
    """The input of a verifier. Smaller trees are padded with nodes that nothing leads to."""
    width = max(len(draft.logits) for draft in drafts)

    def stacked(rows: list[Any], fill: int) -> torch.Tensor:
        first = np.asarray(rows[0])
        result = np.full((len(rows), width, *first.shape[1:]), fill, first.dtype)
        for padded, row in zip(result, rows, strict=True):
            padded[: len(row)] = row
        return torch.from_numpy(result).to(DEVICE)

    return SimpleNamespace(
        logits=stacked([draft.logits for draft in drafts], 0).flatten(0, 1),
        draft_token=stacked([draft.tokens for draft in drafts], 0).flatten(),
        retrieve_next_token=stacked([draft.next_token for draft in drafts], -1),
        retrieve_next_sibling=stacked([draft.next_sibling for draft in drafts], -1),
        retrieve_index=torch.arange(len(drafts) * width, device=DEVICE).view(-1, width),
        draft_probs=stacked([draft.probs for draft in drafts], 0) if drafts[0].chain_length else None,
        draft_token_num=width,
        max_tree_depth=max(draft.levels for draft in drafts),
        tree_topk=-1,
        positions=None,
        custom_mask=None,
    )


@contextmanager
def _given_draws(attempts: list[_Attempt], lengths: list[int], width: int) -> Iterator[None]:
    """SGLang has a draw for each node, to choose among its children."""
    coins = torch.zeros(len(attempts), width, dtype=torch.float64)
    for row, attempt in zip(coins, attempts, strict=True):
        for node, depth in attempt.draft.depths.items():
            row[node] = attempt.draws[2 * depth]
    bonus = coins.new_tensor([it.draws[2 * length - 1] for it, length in zip(attempts, lengths, strict=True)])
    # A draw must stay below 1 in f32, as SGLang's own do.
    given = [draws.float().clamp(max=1 - 2**-24).to(DEVICE) for draws in (coins, bonus)]
    with mock.patch.object(eagle_utils, "_verify_coins", return_value=given):
        yield


def _through_stop(request: Any, accepted: list[int]) -> list[int]:
    """A verifier knows nothing of EOS. The request cuts the block."""
    start = len(request.output_ids)
    request.output_ids.extend(accepted)
    request.update_finish_state(len(accepted))
    return list(request.output_ids_through_stop[start:])
