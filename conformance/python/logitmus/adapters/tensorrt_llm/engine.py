"""An `LLM` with random weights, and a logits processor that puts the script in place of its logits."""

import atexit
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from tensorrt_llm import LLM, SamplingParams
from tensorrt_llm.executor import RequestError
from tensorrt_llm.llmapi import KvCacheConfig
from tensorrt_llm.sampling_params import LogitsProcessor

from logitmus import Json, Refused, Script

_CONTEXT_LENGTH = 2048
# Both the vocabulary and the width are fixed when an engine starts, which is slow. So few sizes are used.
_VOCAB_SIZES = (1 << 10, 1 << 18)
_MOST_ENGINES = 8
LIMITS = {"vocab_size": _VOCAB_SIZES[-1], "beam_width": 128, "tokens": _CONTEXT_LENGTH - 1}

# By width and vocabulary, with the one that was used last at the end.
_engines: dict[tuple[int, int], LLM] = {}
_folder = tempfile.TemporaryDirectory(prefix="logitmus-")


class Forcer(LogitsProcessor):  # type: ignore[misc]
    """Gives each beam the script's row for the history that the engine shows, and records that history."""

    def __init__(self, script: Script, prompt: list[int]) -> None:
        self._script, self._start = script, len(prompt)
        # For each call, each beam's generated tokens.
        self.shown: list[list[list[int]]] = []

    def __call__(
        self,
        req_id: int,
        logits: Any,
        token_ids: list[list[int]],
        stream_ptr: int | None,
        client_id: int | None,
    ) -> None:
        if logits.element_size() != 4:
            raise TypeError(f"the adapter declares f32, and was given logits in {logits.dtype}")
        self.shown.append([list(history[self._start :]) for history in token_ids])
        rows = logits.new_tensor(np.array([self._script.logits(history) for history in token_ids]))
        # The logits are [beam][1][vocab], and must be changed in place.
        logits.fill_(-math.inf)
        logits[..., : self._script.vocab_size] = rows.view(*logits.shape[:-1], -1)


def run(model: Json, width: int, requests: list[tuple[list[int], Json]]) -> list[tuple[Any, Forcer]]:
    """Takes prompts with their arguments of `SamplingParams`. Gives the outputs and processor of each."""
    script = Script(model)
    forcers = [Forcer(script, prompt) for prompt, _ in requests]
    try:
        parameters = [
            SamplingParams(**options, logits_processor=forcer, detokenize=False)
            for (_, options), forcer in zip(requests, forcers, strict=True)
        ]
    except ValueError as cause:
        raise Refused(str(cause)) from cause
    engine = _engine(width, script.vocab_size)
    try:
        results = engine.generate([prompt for prompt, _ in requests], parameters, use_tqdm=False)
    except RequestError as cause:
        # It is also how a failure in mid-generation arrives, which is no refusal, but an error.
        if all(forcer.shown for forcer in forcers):
            raise
        raise Refused(str(cause)) from cause
    if not all(forcer.shown for forcer in forcers):
        raise RuntimeError("the logits processor was not called in this process")
    return [(result.outputs, forcer) for result, forcer in zip(results, forcers, strict=True)]


def _engine(width: int, needed: int) -> LLM:
    key = width, next(size for size in _VOCAB_SIZES if size >= needed)
    if key not in _engines and len(_engines) == _MOST_ENGINES:
        _engines.pop(next(iter(_engines))).shutdown()
    _engines[key] = _engines.pop(key) if key in _engines else _start(*key)
    return _engines[key]


def _start(width: int, vocab_size: int) -> LLM:
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "torch_dtype": "float16",
        "vocab_size": vocab_size,
        "max_position_embeddings": _CONTEXT_LENGTH,
        **dict.fromkeys(["hidden_size", "intermediate_size"], 256),
        **dict.fromkeys(["num_attention_heads", "num_key_value_heads"], 2),
        "num_hidden_layers": 1,
    }
    model = Path(_folder.name, str(vocab_size))
    model.mkdir(exist_ok=True)
    (model / "config.json").write_text(json.dumps(config))
    return LLM(
        model=str(model),
        load_format="dummy",
        skip_tokenizer_init=True,
        max_beam_width=width,
        max_batch_size=32,
        max_seq_len=_CONTEXT_LENGTH,
        # Left alone, one engine's KV cache takes most of the GPU.
        kv_cache_config=KvCacheConfig(max_tokens=4 * width * _CONTEXT_LENGTH, enable_block_reuse=False),
        # That scheduler runs a step before the last one's token is known to a logits processor.
        disable_overlap_scheduler=True,
        cuda_graph_config=None,
    )


@atexit.register
def _shut_down() -> None:
    while _engines:
        _engines.popitem()[1].shutdown()
    _folder.cleanup()
