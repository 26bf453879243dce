"""SGLang's tree masks under its other grammar backend. The rest of the engine is as under xgrammar."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version

from sglang.srt.runtime_context import get_context

from logitmus import Adapter

from ..masks import GRAMMAR_KINDS
from . import trees


@contextmanager
def new_adapter() -> Iterator[Adapter]:
    adapter = Adapter(
        "sglang-llguidance",
        version("sglang"),
        profile="sglang-llguidance",
        setup="its tree masks and its reasoning wrapper over llguidance, without the rest of the engine",
    )
    adapter.op("draft_tree", fields=trees.FIELDS, kinds=GRAMMAR_KINDS)(partial(trees.draft_tree, None))
    with get_context().override_server_args(device="cpu", grammar_backend="llguidance"):
        yield adapter
