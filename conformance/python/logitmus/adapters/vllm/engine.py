"""Starts vLLM's engine, and puts a request's model and tokenizer into one that is running."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vllm import LLM

from logitmus import Json, Script, Unsupported

from .constraints import reasoning_parser_of
from .model import HIDDEN_SIZE, ScriptedDrafter, ScriptedModel
from .tokenizer import tokenizer_of

MOST_TOKENS = 32_768
_TOKENS_A_STEP = 8192
_MOST_SEQUENCES = 256
_LEAST_WIDTH = 512

_running: dict[tuple[int, int], "Engine"] = {}


class Engine(LLM):  # type: ignore[misc]
    """`vllm.LLM`, which also keeps the beams of its search."""

    # For each step and prompt, the histories that the search goes on from. It sends those whole to the
    # model, but for a beam to which the grammar allows nothing.
    steps: list[list[list[list[int]]]]

    def _beam_search_step(self, instances_batch: list[Any], **others: Any) -> Any:
        self.steps.append([[beam.tokens for beam in search.beams] for search in instances_batch])
        return super()._beam_search_step(instances_batch=instances_batch, **others)

    @property
    def core(self) -> Any:
        return self.llm_engine.engine_core.engine_core

    @property
    def runner(self) -> Any:
        return self.core.model_executor.driver_worker.model_runner


def started(width: int = _LEAST_WIDTH, drafts: int = 0) -> Engine:
    """The engine with a vocabulary of that size, which drafts that many tokens."""
    if (width, drafts) not in _running:
        _running[width, drafts] = _start(width, drafts)
    return _running[width, drafts]


def _start(width: int, drafts: int) -> Engine:
    config = {
        "architectures": ["Scripted"],
        "model_type": "llama",
        "vocab_size": width,
        "hidden_size": HIDDEN_SIZE,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": MOST_TOKENS,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        tokenizer_of({"model": {"vocab_size": 1}, "eos": []})._tokenizer.save(f"{folder}/tokenizer.json")
        return Engine(
            folder,
            load_format="dummy",
            dtype="float32",
            enforce_eager=True,
            kernel_config={"enable_jit_warmup": False},
            # Several engines share the device, and none has a KV cache to fill.
            gpu_memory_utilization=0.02,
            kv_cache_memory_bytes=1 << 24,
            enable_prefix_caching=False,
            max_model_len=MOST_TOKENS,
            max_num_batched_tokens=_TOKENS_A_STEP,
            # The sampler keeps a count of each token for each sequence.
            max_num_seqs=min(_MOST_SEQUENCES, (1 << 22) // width),
            max_logprobs=-1,
            speculative_config={"method": "scripted", "num_speculative_tokens": drafts} if drafts else None,
        )


@contextlib.contextmanager
def serving(request: Json, drafts: int = 0, least_width: int = 0) -> Iterator[Engine]:
    """An engine as it would be if it had been started on the request's model.

    Real models pad their vocabularies too. Here it spares a start for each size.
    """
    # Without a KV cache vLLM does not split a prompt, and its scheduler would wait for ever.
    if any(len(prompt) > _TOKENS_A_STEP for prompt in request.get("prompts", [])):
        raise Unsupported("prompts", f"a prompt must fit into one step, of {_TOKENS_A_STEP} tokens")
    ScriptedModel.script = Script(request["model"])
    if "draft" in request:
        ScriptedDrafter.script = Script(request["draft"]["model"])
    tokenizer = tokenizer_of(request)
    parser = reasoning_parser_of(request, tokenizer)
    width = 1 << (max(len(tokenizer), least_width, _LEAST_WIDTH) - 1).bit_length()
    engine = started(width, drafts)
    manager = engine.core.structured_output_manager
    engine.renderer.tokenizer = engine.llm_engine.output_processor.tokenizer = manager.tokenizer = tokenizer
    engine.llm_engine.input_processor.generation_config_fields = {"eos_token_id": request["eos"]}
    manager.backends.clear()
    manager.reasoner_cls = parser
    engine.steps = []
    try:
        yield engine
    finally:
        # An exception has left it in the middle of a step.
        if engine.llm_engine.has_unfinished_requests():
            del _running[width, drafts]
