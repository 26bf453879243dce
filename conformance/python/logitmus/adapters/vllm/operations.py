"""The handshake, and what each operation takes."""

from importlib.metadata import version

from vllm.exceptions import VLLMValidationError

from logitmus import Adapter

from .beams import beam_search
from .constraints import KINDS
from .device import has_gpu
from .engine import MOST_TOKENS
from .generate import generate
from .parameters import PROCESSORS
from .rows import process, sample
from .verify import verify

adapter = Adapter(
    "vllm",
    version("vllm"),
    profile="vllm",
    setup="the whole engine, but its sampler classes alone for process, sample and verify; "
    + ("on a GPU" if has_gpu() else "on the CPU, with its Triton kernels interpreted"),
    # A step of a search builds 2k² Python objects, so wider ones would take most of a run's time.
    limits={"beam_width": 65, "tokens": MOST_TOKENS - 1, "excludes": ["minimum_above_maximum"]},
    draw_budget={"sample": 2500, "generate": 1200, "verify": 3000},
    # The model has no attention, so the KV cache holds nothing.
    logits_via="hook",
    refusal=lambda exception: str(exception) if isinstance(exception, VLLMValidationError) else None,
)

_ROWS = ["logits", "histories", "processors", "row_processors"]
_DECODING = ["model", "eos", "vocabulary", "processors", "constraint"]
# vLLM never pads, so the pad id is an ordinary token.
_PROMPTS = ["prompts", "max_new_tokens", "pad"]
_REPEATS = ["random", "count"]

adapter.op(
    "beam_search",
    fields=[*_DECODING, *_PROMPTS, "beam_width", "num_return", "length_penalty"],
    kinds=[*KINDS, "allowed_tokens"],
)(beam_search)
adapter.op(
    "generate",
    fields=[
        *(*_DECODING, *_PROMPTS, *_REPEATS, "row_constraints", "draft", "text", "logprobs"),
        *("min_new_tokens", "ignore_eos", "stop_sequences", "stop_strings"),
    ],
    kinds=[*PROCESSORS, *KINDS, "after", "seed"],
)(generate)
adapter.op("process", fields=_ROWS, kinds=PROCESSORS)(process)
adapter.op("sample", fields=[*_ROWS, *_REPEATS], kinds=[*PROCESSORS, "seed"])(sample)
adapter.op(
    "verify",
    fields=[*_DECODING, *_REPEATS, "trees", "row_processors", "row_constraints"],
    kinds=[*PROCESSORS, *KINDS, "after", "seed", "draft_probs"],
)(verify)
