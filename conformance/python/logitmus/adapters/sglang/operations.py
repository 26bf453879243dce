"""The operations that SGLang answers, and the process that answers each."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.metadata import version

from sglang.srt.runtime_context import get_context

from logitmus import Adapter, Json

from ..masks import GRAMMAR_FIELDS, GRAMMAR_KINDS
from . import generation, sampling, trees, verification
from .engine import LONGEST_SEQUENCE, WIDEST_BEAM, ScriptedEngine
from .environment import DEVICE
from .parameters import PROCESSORS
from .worker import Worker

_TREE_FIELDS = [*GRAMMAR_FIELDS, *trees.TREE_ARRAYS, "prefix", "then"]
# SGLang pads nothing, so a pad id changes nothing.
_DECODING_FIELDS = [
    *["model", "prompts", "max_new_tokens", "min_new_tokens", "eos", "pad"],
    *["stop_sequences", "stop_strings", "vocabulary", "processors", "constraint"],
]
_KINDS = [*PROCESSORS, *GRAMMAR_KINDS]
_PLACE = "on a GPU" if DEVICE == "cuda" else "on the CPU with its Triton kernels interpreted"


@contextmanager
def new_adapter(grammar_backend: str) -> Iterator[Adapter]:
    if grammar_backend == "llguidance":
        with closing(Worker(_settings_for_llguidance)) as worker:
            yield _tree_masks_only(worker)
        return
    # Speculation is a setting of the whole engine, and rules out beam search.
    plain, speculative = Worker(ScriptedEngine), Worker(partial(ScriptedEngine, speculates=True))
    with closing(plain), closing(speculative):
        yield _whole_engine(plain, speculative)


def _settings_for_llguidance() -> None:
    get_context().override_server_args(device="cpu", grammar_backend="llguidance").install()


def _tree_masks_only(worker: Worker) -> Adapter:
    adapter = Adapter("sglang-llguidance", version("sglang"), profile="sglang-llguidance")
    adapter.op("draft_tree", fields=_TREE_FIELDS, kinds=GRAMMAR_KINDS)(partial(worker.call, trees.draft_tree))
    return adapter


def _whole_engine(plain: Worker, speculative: Worker) -> Adapter:
    adapter = Adapter(
        "sglang",
        version("sglang"),
        profile="sglang",
        logits_via="model",
        limits={
            "beam_width": WIDEST_BEAM,
            "tokens": LONGEST_SEQUENCE,
            "excludes": ["minimum_above_maximum", "eos_as_text"],
        },
    )

    @adapter.op(
        "generate",
        fields=[*_DECODING_FIELDS, "row_constraints", "random", "count", "draft", "text", "logprobs"],
        kinds=[*_KINDS, "seed"],
    )
    def generate(request: Json) -> Json:
        return (speculative if "draft" in request else plain).call(generation.generate, request)

    adapter.op(
        "beam_search",
        fields=[*_DECODING_FIELDS, "beam_width", "num_return", "length_penalty", "early_stopping"],
        kinds=_KINDS,
    )(partial(plain.call, generation.beam_search))
    adapter.op(
        "sample",
        fields=["logits", "histories", "processors", "row_processors", "random", "count"],
        kinds=[*PROCESSORS, "seed"],
    )(partial(plain.call, sampling.sample))
    adapter.op(
        "verify",
        fields=[
            *["model", "trees", "eos", "processors", "row_processors"],
            *["constraint", "row_constraints", "vocabulary", "random", "count"],
        ],
        kinds=[*_KINDS, "seed", "draws", "draft_probs"],
    )(partial(plain.call, verification.verify))
    adapter.op("draft_tree", fields=_TREE_FIELDS, kinds=GRAMMAR_KINDS)(partial(plain.call, trees.draft_tree))
    return adapter
