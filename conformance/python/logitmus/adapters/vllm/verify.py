"""`verify` on chains: one step of the engine, put together from its own parts.

The whole engine cannot be handed a prefix, and never drafts before a request's first token.
"""

from types import SimpleNamespace
from typing import Any

import torch
from vllm.v1.worker.gpu.spec_decode.draft_logits import DraftLogitsCache
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

from logitmus import Json, Refused, Unsupported

from .batch import Batch, Sequence
from .constraints import constraints_of, structured_outputs
from .engine import Engine, serving
from .model import ScriptedModel, rows_of
from .parameters import chains_of, sampling_params, seed_of, token_prompt


def verify(request: Json) -> Json:
    trees, count, size = request["trees"], request["count"], request["model"]["vocab_size"]
    if not trees or not count:
        raise Unsupported("trees", "the rejection sampler is never given an empty batch")
    trees = [_chain(tree, size) for tree in trees]
    rows = zip(trees, chains_of(request, len(trees)), constraints_of(request, len(trees)), strict=True)
    jobs = [row for row in rows for _ in range(count)]
    # Few lengths mean few engines, and a chain may be shorter than the engine's.
    longest = max(4, 1 << (max(len(tree["drafts"]) for tree in trees) - 1).bit_length())
    outputs: list[Json] = []
    with serving(request, longest) as engine:
        while jobs_now := jobs[len(outputs) :][: engine.runner.max_num_reqs]:
            admitted = [_admit(engine, request, len(outputs) + at, *job) for at, job in enumerate(jobs_now)]
            outputs += _step(engine, admitted, [tree for tree, _, _ in jobs_now], size)
    return {"outputs": [outputs[start : start + count] for start in range(0, len(outputs), count)]}


def _chain(tree: Json, vocab_size: int) -> Json:
    """The tree with `drafts`, and any `draft_probs`, in the order of its one path."""
    children, path = tree["next_token"], [0]
    is_chain = len(children) == len(tree["draft_tokens"]) and tree["next_sibling"] == [-1] * len(children)
    while is_chain and len(path) < len(children) and 0 < children[path[-1]] < len(children):
        path.append(children[path[-1]])
    if not is_chain or len(path) != len(children) or children[path[-1]] != -1:
        raise Unsupported("trees", "vLLM verifies only chains")
    # vLLM pads a chain with -1.
    drafts = [token if 0 <= token < vocab_size else -1 for token in tree["draft_tokens"]]
    probs = tree.get("draft_probs")
    if probs is not None and [len(row) for row in probs] != [vocab_size] * (len(path) - 1):
        raise Unsupported("trees", "the rejection sampler is only given a whole row for each draft")
    if any(token >= vocab_size for token in tree.get("prefix", [])):
        raise Unsupported("trees", "vLLM never generates a token outside its vocabulary")
    return tree | {
        "drafts": [drafts[node] for node in path[1:]],
        "draft_probs": probs and [probs[node - 1] for node in path[1:]],
    }


def _admit(engine: Engine, request: Json, index: int, tree: Json, chain: list[Json], constraint: Any) -> Any:
    """The scheduler's request, as it is once the prefix has been generated."""
    size = request["model"]["vocab_size"]
    params = sampling_params(
        chain,
        size,
        is_greedy="random" not in request,
        seed=seed_of(request, index),
        max_tokens=None,
        stop_token_ids=request["eos"][1:],
        structured_outputs=structured_outputs(constraint, request),
    )
    prompt = engine._preprocess_cmpl_one(token_prompt(tree["prompt"], size))
    checked = engine.llm_engine.input_processor.process_inputs(str(index), prompt, params, ("generate",))
    admitted, _ = engine.core.preprocess_add_request(checked)
    # This waits for the grammar to be compiled.
    if constraint and (error := admitted.structured_output_request._grammar.exception()):
        raise Refused(str(error))
    prefix = tree.get("prefix", [])
    if _commit(engine, admitted, prefix.copy()) is None or admitted.is_finished():
        raise Unsupported("trees", "vLLM would not have gone on after this prefix")
    return admitted


def _commit(engine: Engine, admitted: Any, tokens: list[int]) -> list[int] | None:
    """The tokens that the scheduler keeps, or None if the grammar rejects one, which fails the request."""
    kept: list[int] = engine.core.scheduler._update_request_with_output(admitted, tokens)[0]
    return kept if engine.core.structured_output_manager.accept_tokens(admitted, kept) else None


def _step(engine: Engine, admitted: list[Any], trees: list[Json], vocab_size: int) -> list[Json]:
    manager, width = engine.core.structured_output_manager, engine.runner.vocab_size
    drafts = {
        it.request_id: manager.trim_spec_tokens(it, tree["drafts"])
        for it, tree in zip(admitted, trees, strict=True)
    }
    sequences = [
        Sequence(it.prompt_token_ids, list(it.output_token_ids), drafts[it.request_id], it.sampling_params)
        for it in admitted
    ]
    batch = Batch(engine, sequences, width)
    histories = [
        it.prompt + it.generated + [max(token, 0) for token in it.drafts[:depth]]
        for it in sequences
        for depth in range(len(it.drafts) + 1)
    ]
    logits = rows_of(ScriptedModel.script, histories, width).to(batch.device)
    constrained = {it.request_id: it for it in admitted if it.use_structured_output}
    masks = manager.grammar_bitmask(constrained, list(constrained), drafts)
    layout = SimpleNamespace(req_ids=list(drafts), cu_num_logits=batch.starts)
    engine.runner.structured_outputs_worker.apply_grammar_bitmask(logits, layout, list(constrained), masks)
    verifier = RejectionSampler(batch.sampler, engine.runner.speculative_config, batch.device)
    draft_logits = _draft_logits(batch, trees, verifier.num_speculative_steps, vocab_size, width)
    _, sampled, lengths = verifier._verify(
        logits, draft_logits, batch.tokens, cu_num_logits=batch.starts, **batch.layout
    )
    emitted = zip(admitted, sampled.tolist(), lengths.tolist(), strict=True)
    outputs = [{"tokens": _commit(engine, it, tokens[:length])} for it, tokens, length in emitted]
    if any(output["tokens"] is None for output in outputs):
        raise Refused("the grammar rejects the sampled token, so the request would end with `error`")
    return outputs


def _draft_logits(batch: Batch, trees: list[Json], steps: int, vocab_size: int, width: int) -> Any:
    if not any(tree["draft_probs"] for tree in trees):
        return None
    cache = DraftLogitsCache(
        len(trees), steps, width, dtype=torch.float32, fill=-torch.inf, device=batch.device
    )
    for slot, tree in zip(batch.layout["idx_mapping_np"], trees, strict=True):
        # vLLM divides a drafter's logits by the request's temperature, and the probabilities are after that.
        temperature = float(batch.sampler.sampling_states.temperature.np[slot]) or 1
        for depth, token in enumerate(tree["drafts"]):
            if tree["draft_probs"] and token >= 0:
                probs = batch.tensor(list(map(float, tree["draft_probs"][depth])), torch.float32)
                cache.values[slot, depth, :vocab_size] = probs.log() * temperature
            else:
                cache.values[slot, depth, max(token, 0)] = 0
    return cache
