"""The operations that llguidance answers."""

from importlib.metadata import version

import llguidance
import llguidance.numpy
import numpy as np
from numpy.typing import NDArray

from logitmus import Adapter, Json, Unsupported, array

from ..masks import GRAMMAR_FIELDS, GRAMMAR_KINDS, Target, calls, has_schema, mask_then, view, written_rows
from .grammar import new_matcher, refusal, require_forced_bytes

_WORD_BITS = 32
_EXECUTOR = llguidance.LLExecutor(num_threads=1)

adapter = Adapter(
    "llguidance",
    version("llguidance"),
    profile="llguidance",
    setup="its compiler and matcher, and its NumPy mask kernel, on the CPU",
)


@adapter.op(
    "draft_tree",
    fields=[*GRAMMAR_FIELDS, "next_token", "next_sibling", "draft_tokens", "prefix", "then"],
    kinds=GRAMMAR_KINDS,
)
def draft_tree(request: Json) -> Json:
    chain = _chain(request)
    tokens = [_engine_token(request, request["draft_tokens"][node]) for node in chain[1:]]
    draft = array("draft_tokens", tokens, np.uint32).tolist()
    with new_matcher(request) as first, new_matcher(request) as matcher:
        over_zeros = _fill_chain(request, first, draft, fill=0)
        over_ones = _fill_chain(request, matcher, draft, fill=-1)
        result = _afterwards(request, matcher)
    written = written_rows(over_zeros.view(np.uint32), over_ones.view(np.uint32), request["vocab_size"])
    rows = {
        node: None if row is None else _own_tokens(request, row)
        for node, row in zip(chain, written, strict=True)
    }
    return result | {"masks": [rows[node] for node in sorted(rows)]}


def _afterwards(request: Json, matcher: llguidance.LLMatcher) -> Json:
    result: Json = {"mask_after": _mask(request, matcher)}
    for token in request["then"]:
        is_accepted = matcher.try_consume_tokens([_engine_token(request, token)]) == 1
        mask = mask_then(_mask(request, matcher), is_accepted=is_accepted, is_eos=token in request["eos"])
        result.setdefault("masks_then", []).append(mask)
    return result


def _chain(request: Json) -> list[int]:
    """The nodes from the root down, if that is the whole tree."""
    children, size = request["next_token"], len(request["draft_tokens"])
    chain = [0]
    if len(children) == size > 0 and request["next_sibling"] == [-1] * size:
        while len(chain) <= size and 0 <= children[chain[-1]] < size:
            chain.append(children[chain[-1]])
        if len(chain) == size and children[chain[-1]] == -1:
            return chain
    raise Unsupported("next_token", "llguidance takes a draft only as a chain")


def _engine_token(request: Json, token: int) -> int:
    """The first id beyond the vocabulary must not become the EOS id that llguidance adds there."""
    return token + 1 if token == request["vocab_size"] and not request["eos"] else token


def _fill_chain(
    request: Json, matcher: llguidance.LLMatcher, draft: list[int], fill: int
) -> NDArray[np.int32]:
    if not all(matcher.consume_token(_engine_token(request, token)) for token in request["prefix"]):
        raise refusal(matcher)
    masks = np.full_like(_allocate(request, 1 + len(draft)), fill)
    if draft:
        llguidance.numpy.fill_next_token_bitmask_par_with_draft_tokens(
            _EXECUTOR, [(matcher, 0, draft)], masks
        )
    else:
        llguidance.numpy.fill_next_token_bitmask(matcher, masks)
    return masks


@adapter.op("matcher", fields=[*GRAMMAR_FIELDS, "script", "fill"], kinds=GRAMMAR_KINDS)
def run_script(request: Json) -> Json:
    if "fill" in request and not request["eos"]:
        raise Unsupported("fill", "without an EOS id, llguidance's masks have one token more")
    with new_matcher(request) as matcher:
        return _follow_script(request, matcher)


def _follow_script(request: Json, matcher: llguidance.LLMatcher) -> Json:
    target = _target(request)
    first_mask, steps = _fill(request, matcher, target), list[Json]()
    for action in calls(request, steps):
        step: Json = {}
        if "accept" in action:
            # Unlike `consume_tokens`, this may be given a token that is not allowed.
            step["accepted"] = matcher.try_consume_tokens(
                [_engine_token(request, token) for token in action["accept"]]
            )
        elif not matcher.rollback(action["rollback"]):
            raise _failed_rollback(request, matcher)
        steps.append(step | {"mask": _fill(request, matcher, target)})
    return {"mask": first_mask, "steps": steps} | target.result()


def _failed_rollback(request: Json, matcher: llguidance.LLMatcher) -> Exception:
    """Under a schema, a refusal would say that llguidance lacks a keyword, and the case would be skipped."""
    if has_schema(request):
        return RuntimeError(matcher.get_error().partition("\n")[0])
    return refusal(matcher)


def _mask(request: Json, matcher: llguidance.LLMatcher) -> NDArray[np.uint32] | None:
    return _fill(request, matcher, _target(request))


def _target(request: Json) -> Target:
    return Target(request, _allocate(request, 1).shape[1])


def _fill(request: Json, matcher: llguidance.LLMatcher, target: Target) -> NDArray[np.uint32] | None:
    if matcher.stop_reason() == "EndOfSentence":
        return None
    # A dead end under a schema is llguidance's own doing, so it is shown. A copy takes the error.
    if has_schema(request) and _meets_dead_end(matcher.deep_copy(), target):
        return _own_tokens(request, np.zeros_like(target.read()))
    if _meets_dead_end(matcher, target):
        raise Unsupported("constraint", "by design, a dead end puts a matcher into its error state for good")
    require_forced_bytes(request, matcher)
    return _own_tokens(request, target.read())


def _meets_dead_end(matcher: llguidance.LLMatcher, target: Target) -> bool:
    """Fills the mask. Where it would be empty, llguidance reports an error and writes EOS instead."""
    llguidance.numpy.fill_next_token_bitmask(matcher, target.view, target.row)
    return bool(matcher.get_error().startswith("NoExtensionBias"))


def _allocate(request: Json, rows: int) -> NDArray[np.int32]:
    vocab_size = request["vocab_size"] + (0 if request["eos"] else 1)
    masks: NDArray[np.int32] = llguidance.numpy.allocate_token_bitmask(rows, vocab_size)
    return masks


def _own_tokens(request: Json, mask: NDArray[np.int32] | NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The mask without the EOS id that llguidance adds to a vocabulary that has none."""
    words = mask.view(np.uint32).copy()
    if request["eos"]:
        return words
    word, bit = divmod(request["vocab_size"], _WORD_BITS)
    words[word] &= ~np.uint32(1 << bit)
    return words if bit else words[:word]


@adapter.op("apply_mask", fields=["logits", "columns", "masks", "mask_words"])
def apply_mask(request: Json) -> Json:
    logits = array("logits", request["logits"], np.float32)
    masks = array("masks", request["masks"], np.uint32).view(np.int32)
    llguidance.numpy.apply_token_bitmask_inplace(
        view("logits", logits, len(masks), request.get("columns")),
        view("masks", masks, len(masks), request.get("mask_words")),
    )
    return {"logits": logits}
