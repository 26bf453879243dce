"""`draft_tree`, by the walk that SGLang makes before it verifies a tree."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sglang.srt.sampling.grammar_mask import build_grammar_mask, build_verify_grammar_mask
from sglang.srt.sampling.host_verify_tree import HostVerifyTree

from logitmus import Json

from ..masks import mask_then
from .grammar import Grammars

TREE_ARRAYS = ["next_token", "next_sibling", "draft_tokens"]
_MOST_SECONDS = 5


def draft_tree(_engine: object, request: Json) -> Json:
    vocab_size = request["vocab_size"]
    grammars = Grammars(request, vocab_size, rows=1)
    tree = HostVerifyTree.from_host(*(torch.tensor([request[name]], dtype=torch.int64) for name in TREE_ARRAYS))
    with grammars.spelling_forced_text():
        matcher = grammars.matcher(0, request["prefix"])
        with _bounded():
            masks = build_verify_grammar_mask(grammars=[matcher], tree=tree, vocab_size=vocab_size, device="cpu")
        result: Json = {"masks": _words(masks), "mask_after": _mask(matcher, vocab_size)}
        for token in request["then"]:
            is_accepted, is_eos = _accepts(matcher, token), token in request["eos"]
            mask = mask_then(_mask(matcher, vocab_size), is_accepted=is_accepted, is_eos=is_eos)
            result.setdefault("masks_then", []).append(mask)
    return result


def _accepts(matcher: Any, token: int) -> bool:
    try:
        matcher.accept_token(token)
    except ValueError:
        return False
    return True


def _mask(matcher: Any, vocab_size: int) -> NDArray[np.uint32] | None:
    if matcher.is_terminated():
        return None
    row: NDArray[np.uint32] = _words(build_grammar_mask([matcher], vocab_size=vocab_size, device="cpu"))[0]
    return row


def _words(masks: Any) -> NDArray[np.uint32]:
    words: NDArray[np.uint32] = masks.vocab_mask.numpy().view(np.uint32)
    return words


@contextmanager
def _bounded() -> Iterator[None]:
    """Ends a walk that goes round a cycle, which is cheaper than the runner's timeout and a new start."""

    def give_up(*_: object) -> None:
        raise TimeoutError(f"the walk had not ended after {_MOST_SECONDS} s of CPU time")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
