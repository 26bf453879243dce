"""transformers' beam step and xgrammar's traversal, on the inputs that `logitmus bench` saved.

Each is checked against the oracle's result first, and gives a function that times one round.
"""

import contextlib
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
import xgrammar
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers.modeling_outputs import CausalLMOutputWithPast

from .calls import timed

Json = dict[str, Any]
Round = Callable[[], list[float]]


def gpt2_tokenizer() -> str:
    return str(hf_hub_download("openai-community/gpt2", "tokenizer.json"))


class _OutOfLogitsError(Exception):
    pass


class _Config(transformers.PretrainedConfig):  # type: ignore[misc]
    model_type = "stopwatch"


class _Stopwatch(transformers.PreTrainedModel, transformers.GenerationMixin):  # type: ignore[misc]
    """A model that costs nothing and has no cache. A step is the time from one of its calls to the next."""

    config_class = _Config

    def __init__(self, logits: torch.Tensor, steps: int) -> None:
        super().__init__(_Config(vocab_size=logits.shape[1], num_hidden_layers=1))
        self.anchor = torch.nn.Parameter(torch.zeros(1))
        self.logits, self.steps = logits, steps
        self.calls: list[float] = []
        self.best_sums: list[torch.Tensor] = []

    def forward(self, input_ids: torch.Tensor, **_: Any) -> CausalLMOutputWithPast:
        index = len(self.calls)
        self.calls.append(time.perf_counter())
        if index == self.steps:
            raise _OutOfLogitsError
        return CausalLMOutputWithPast(logits=self.logits[index : index + len(input_ids), None])

    def _get_running_beams_for_next_iteration(self, **arguments: Any) -> Any:
        running = super()._get_running_beams_for_next_iteration(**arguments)
        self.best_sums.append(running[1][0, 0])
        return running


def transformers_round(inputs: Json, logits: torch.Tensor, ids: list[list[int]]) -> Round:
    """`generate` with beams. The trie is one look-up a beam, the least that its callback can cost."""
    transformers.logging.set_verbosity_error()
    steps, eos = len(inputs["sums"]), inputs["eos"]
    children: dict[tuple[int, ...], set[int]] = {}
    for member, length in itertools.product(ids, range(inputs["id_length"])):
        children.setdefault(tuple(member[:length]), set()).add(member[length])
    allowed = {prefix: sorted(tokens) for prefix, tokens in children.items()}
    model = _Stopwatch(logits, steps)

    def allowed_after(_: int, history: torch.Tensor) -> list[int]:
        return allowed[tuple(history.tolist()[1:])]

    def search() -> list[float]:
        model.calls, model.best_sums = [], []
        with contextlib.suppress(_OutOfLogitsError):
            model.generate(
                torch.tensor([[1]]),
                num_beams=inputs["width"],
                max_new_tokens=steps + 1,
                eos_token_id=eos,
                pad_token_id=eos,
                use_cache=False,
                prefix_allowed_tokens_fn=allowed_after if ids else None,
            )
        # The first step has one live beam.
        return [end - start for start, end in itertools.pairwise(model.calls[1:])]

    search()
    # A beam's logits go by its rank, so once rounding has swapped two close beams the searches part.
    if not np.allclose(model.best_sums[:2], [sums[0] for sums in inputs["sums"][:2]], rtol=0, atol=1e-3):
        raise ValueError("transformers' best beam is not the oracle's")
    return search


def xgrammar_round(inputs: Json, expected: NDArray[np.uint32], threads: int) -> tuple[Round, Json]:
    """`traverse_draft_tree`, once for each tree. Also gives the times of compiling and of the first call."""
    vocabulary = [bytes.fromhex(spelling) for spelling in inputs["vocabulary"]]
    started = time.perf_counter()
    tokenizer = xgrammar.TokenizerInfo(vocabulary, stop_token_ids=inputs["eos"])
    compiler = xgrammar.GrammarCompiler(tokenizer, max_threads=threads)
    # The only grammar is JSON's. xgrammar's own is tuned for it, and the quickest form.
    pattern = inputs["constraint"].get("pattern")
    grammar = compiler.compile_regex(pattern) if pattern else compiler.compile_builtin_json_grammar()
    compile_time = time.perf_counter() - started

    trees, names = len(inputs["prefixes"]), ["next_token", "next_sibling", "draft_tokens"]
    masks = xgrammar.allocate_token_bitmask(len(inputs["draft_tokens"]), len(vocabulary))
    arrays = [
        *(torch.tensor(inputs[name]).view(trees, -1) for name in names),
        masks.view(trees, -1, masks.shape[1]),
    ]
    calls = []
    for prefix, *arguments in zip(inputs["prefixes"], *arrays, strict=True):
        matcher = xgrammar.GrammarMatcher(grammar)
        if not all(map(matcher.accept_token, prefix)):
            raise ValueError("xgrammar refuses a prefix")
        calls.append((matcher.traverse_draft_tree, arguments))

    traverse = timed(calls)
    [first_call] = traverse()
    differences = masks.numpy().view(np.uint32) ^ expected.reshape(masks.shape)
    # xgrammar may set the bits past the last token.
    differences[:, -1] &= np.uint32(0xFFFF_FFFF >> (-len(vocabulary) % 32))
    # Its grammar for JSON lacks a rare token here and there, such as `"}],"`, which the plain one allows.
    may_lack = 0 if pattern else len(masks)
    if (differences & ~expected.reshape(masks.shape)).any() or np.bitwise_count(differences).sum() > may_lack:
        raise ValueError("xgrammar's masks are not the oracle's")
    return traverse, {"compile_us": compile_time * 1e6, "first_call_us": first_call * 1e6}
