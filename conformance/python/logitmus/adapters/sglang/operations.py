"""The operations that SGLang answers, and the process that answers each."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib.metadata import version

from logitmus import Adapter, Json

from ..masks import GRAMMAR_KINDS
from . import generation, sampling, trees, verification
from .engine import LONGEST_SEQUENCE, WIDEST_BEAM, ScriptedEngine
from .environment import DEVICE
from .parameters import PROCESSORS
from .worker import Worker

# SGLang pads nothing, so a pad id changes nothing.
_DECODING_FIELDS = [
    *["model", "prompts", "max_new_tokens", "min_new_tokens", "eos", "pad"],
    *["stop_sequences", "stop_strings", "vocabulary", "processors", "constraint"],
]
_KINDS = [*PROCESSORS, *GRAMMAR_KINDS]
_SETUP = (
    "the whole engine in one process, "
    + ("on a GPU" if DEVICE == "cuda" else "on the CPU, with its Triton kernels interpreted")
    + "; its sampler, tree masks and verifiers are also called without the scheduler"
)


@contextmanager
def new_adapter() -> Iterator[Adapter]:
    # Speculation is a setting of the whole engine, and rules out beam search.
    plain, speculative = Worker(ScriptedEngine), Worker(partial(ScriptedEngine, speculates=True))
    with closing(plain), closing(speculative):
        yield _adapter(plain, speculative)


def _adapter(plain: Worker, speculative: Worker) -> Adapter:
    adapter = Adapter(
        "sglang",
        version("sglang"),
        profile="sglang",
        setup=_SETUP,
        logits_via="model",
        draw_budget={"sample": 6000, "generate": 1200, "verify": 3000},
        limits={
            "beam_width": WIDEST_BEAM,
            "tokens": LONGEST_SEQUENCE,
            "excludes": ["minimum_above_maximum", "eos_as_text"],
        },
    )

    @adapter.op(
        "generate",
        fields=[
            *_DECODING_FIELDS,
            *["ignore_eos", "row_constraints", "random", "count", "draft", "text", "logprobs"],
        ],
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
    adapter.op("draft_tree", fields=trees.FIELDS, kinds=GRAMMAR_KINDS)(partial(plain.call, trees.draft_tree))
    return adapter
