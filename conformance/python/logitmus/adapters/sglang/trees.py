"""`draft_tree`, by the walk that SGLang makes before it verifies a tree."""

import logging
import re
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sglang.srt.sampling.grammar_mask import build_grammar_mask, build_verify_grammar_mask
from sglang.srt.sampling.host_verify_tree import HostVerifyTree

from logitmus import Json, Unsupported

from ..masks import GRAMMAR_FIELDS, mask_then
from .grammar import Grammars

TREE_ARRAYS = ["next_token", "next_sibling", "draft_tokens"]
FIELDS = [*GRAMMAR_FIELDS, *TREE_ARRAYS, "prefix", "then"]

# After an error deep in a tree, it may log a traceback for each level.
logging.getLogger(build_verify_grammar_mask.__module__).disabled = True


class _CountedLinks(list[int]):
    """Ends a walk that goes round a cycle of siblings, which would never end. Each visit reads one link."""

    visits = 0

    def __getitem__(self, node: Any) -> Any:
        self.visits += 1
        if self.visits > 2000 + 10 * len(self):
            raise TimeoutError("the walk does not end")
        return super().__getitem__(node)


class _Siblings(torch.Tensor):  # type: ignore[misc]
    def tolist(self) -> list[int]:
        return _CountedLinks(super().tolist())


def draft_tree(_engine: object, request: Json) -> Json:
    vocab_size = request["vocab_size"]
    grammars = Grammars(request, vocab_size, rows=1)
    children, siblings, tokens = (torch.tensor([request[name]], dtype=torch.int64) for name in TREE_ARRAYS)
    tree = HostVerifyTree.from_host(children, siblings.as_subclass(_Siblings), tokens)
    with grammars.within_limits_of_llguidance():
        matcher = grammars.matcher(0, request["prefix"])
        masks = _walk(matcher, tree, vocab_size)
        if grammars.forces_text:
            _require_one_split(request, matcher, masks)
        result: Json = {"masks": masks, "mask_after": _mask(matcher, vocab_size)}
        for token in request["then"]:
            is_accepted, is_eos = _accepts(matcher, token), token in request["eos"]
            mask = mask_then(_mask(matcher, vocab_size), is_accepted=is_accepted, is_eos=is_eos)
            result.setdefault("masks_then", []).append(mask)
    return result


def _walk(matcher: Any, tree: Any, vocab_size: int) -> NDArray[np.uint32]:
    try:
        return _words(
            build_verify_grammar_mask(grammars=[matcher], tree=tree, vocab_size=vocab_size, device="cpu")
        )
    except (RuntimeError, ValueError) as cause:
        # This message depends on which call finds the stack full. It may be llguidance's, of our tokenizer.
        if "RecursionError" in repr(cause):
            raise RecursionError("maximum recursion depth exceeded") from None
        # Those of xgrammar begin with the time of day.
        raise type(cause)(re.sub(r"^\[[\d:]+\] ", "", str(cause))) from None


def _require_one_split(request: Json, matcher: Any, masks: NDArray[np.uint32]) -> None:
    """A draft that splits a forced text in another way is rightly dropped, but would be judged as live."""
    pending, seen = [(0, matcher)], {0}
    for parent, state in pending:
        allowed = np.flatnonzero(np.unpackbits(masks[parent].view(np.uint8), bitorder="little")).tolist()
        node = request["next_token"][parent]
        while 0 <= node < len(masks) and node not in seen:
            seen.add(node)
            token, below = request["draft_tokens"][node], state.copy()
            if 0 <= token < request["vocab_size"] and token not in request["eos"] and _accepts(below, token):
                if len(allowed) == 1 and token not in allowed:
                    raise Unsupported(
                        "draft_tokens", "a draft splits a forced text otherwise than llguidance"
                    )
                pending.append((node, below))
            node = request["next_sibling"][node]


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
