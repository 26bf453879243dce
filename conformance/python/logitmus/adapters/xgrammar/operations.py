"""The operations that xgrammar answers."""

import re
from importlib.metadata import version
from itertools import takewhile

import numpy as np
import torch
import xgrammar
from numpy.typing import NDArray

from logitmus import Adapter, Json, Refused, array

from ..masks import GRAMMAR_FIELDS, GRAMMAR_KINDS, Target, calls, mask_then, view, written_rows
from ..releases import release
from .grammar import compile_constraint

_TREE_ARRAYS = ["next_token", "next_sibling", "draft_tokens"]
_WORD_BITS = 32
_IS_OFFERED = {
    "regex": hasattr(xgrammar.GrammarCompiler, "compile_regex"),
    # A marker is named by its ids.
    "after": release("xgrammar") >= (0, 2),
}
_KINDS = [kind for kind in GRAMMAR_KINDS if _IS_OFFERED.get(kind, True)]


def _refusal(exception: Exception) -> str | None:
    """The message of one of xgrammar's own checks, without the time of day and the source line."""
    check = re.match(r"\[[\d:]+\] \S+:\d+: (.*)", str(exception), re.DOTALL)
    return check[1].strip() if check and isinstance(exception, RuntimeError) else None


adapter = Adapter(
    "xgrammar",
    version("xgrammar"),
    profile="xgrammar",
    setup="its compiler, matcher, tree traversal and mask kernel, on the CPU",
    limits={"excludes": ["logits_wider_than_mask", "eos_as_text"]},
    refusal=_refusal,
)


def draft_tree(request: Json) -> Json:
    grammar, vocab_size = compile_constraint(request), request["vocab_size"]
    _, over_zeros = _traverse(request, grammar, fill=0)
    matcher, over_ones = _traverse(request, grammar, fill=-1)
    result: Json = {
        "masks": written_rows(over_zeros, over_ones, vocab_size),
        "mask_after": _mask(matcher, vocab_size),
    }
    for token in request["then"]:
        is_accepted = matcher.accept_token(token)
        mask = mask_then(_mask(matcher, vocab_size), is_accepted=is_accepted, is_eos=token in request["eos"])
        result.setdefault("masks_then", []).append(mask)
    return result


if hasattr(xgrammar.GrammarMatcher, "traverse_draft_tree"):
    adapter.op("draft_tree", fields=[*GRAMMAR_FIELDS, *_TREE_ARRAYS, "prefix", "then"], kinds=_KINDS)(
        draft_tree
    )


def _traverse(
    request: Json, grammar: xgrammar.CompiledGrammar, fill: int
) -> tuple[xgrammar.GrammarMatcher, NDArray[np.uint32]]:
    matcher = xgrammar.GrammarMatcher(grammar)
    for token in request["prefix"]:
        if not matcher.accept_token(token):
            raise Refused(f"accept_token refused token {token} of the prefix")
    masks = xgrammar.allocate_token_bitmask(len(request["draft_tokens"]), request["vocab_size"]).fill_(fill)
    matcher.traverse_draft_tree(
        *(torch.tensor(request[name], dtype=torch.int64) for name in _TREE_ARRAYS), masks
    )
    return matcher, masks.numpy().view(np.uint32)


@adapter.op("matcher", fields=[*GRAMMAR_FIELDS, "script", "fill"], kinds=_KINDS)
def run_script(request: Json) -> Json:
    # Old releases keep only as much history as they are asked to.
    accepts = sum(len(action.get("accept", [])) for action in request["script"])
    history = {"max_rollback_tokens": accepts} if release("xgrammar") < (0, 1, 22) else {}
    matcher, vocab_size = (
        xgrammar.GrammarMatcher(compile_constraint(request), **history),
        request["vocab_size"],
    )
    target = Target(request, -(-vocab_size // _WORD_BITS))
    first_mask, steps = _fill(matcher, target), list[Json]()
    for action in calls(request, steps):
        step: Json = {}
        if "accept" in action:
            step["accepted"] = len(list(takewhile(matcher.accept_token, action["accept"])))
        else:
            matcher.rollback(action["rollback"])
        steps.append(step | {"mask": _fill(matcher, target)})
    return {"mask": first_mask, "steps": steps} | target.result()


def _mask(matcher: xgrammar.GrammarMatcher, vocab_size: int) -> NDArray[np.uint32] | None:
    return _fill(matcher, Target({}, -(-vocab_size // _WORD_BITS)))


def _fill(matcher: xgrammar.GrammarMatcher, target: Target) -> NDArray[np.uint32] | None:
    if matcher.is_terminated():
        return None
    matcher.fill_next_token_bitmask(torch.from_numpy(target.view), target.row)
    return target.read()


@adapter.op("apply_mask", fields=["logits", "columns", "masks", "mask_words", "indices"])
def apply_mask(request: Json) -> Json:
    logits = array("logits", request["logits"], np.float32)
    # The kernel can write up to a mask word beyond a row. Slack keeps that off the heap after the last one.
    memory = np.append(logits, np.zeros(_WORD_BITS, np.float32))
    buffer = memory[: logits.size].reshape(logits.shape)
    masks = array("masks", request["masks"], np.uint32).view(np.int32)
    xgrammar.apply_token_bitmask_inplace(
        torch.from_numpy(view("logits", buffer, len(masks), request.get("columns"))),
        torch.from_numpy(view("masks", masks, len(masks), request.get("mask_words"))),
        indices=request.get("indices"),
    )
    if memory[logits.size :].any():
        raise RuntimeError("the kernel wrote past the end of the buffer")
    return {"logits": buffer}
