"""The operations that outlines-core answers."""

from importlib.metadata import version
from itertools import takewhile

import numpy as np
from outlines_core.kernels.numpy import apply_token_bitmask_inplace

from logitmus import Adapter, Json, Refused, Unsupported, array

from ..masks import GRAMMAR_FIELDS, calls, mask_then, view
from .matcher import Matcher
from .tree import is_well_formed, node_masks

_KINDS = ["regex", "json_schema", "trie"]

adapter = Adapter(
    "outlines-core",
    version("outlines-core"),
    profile="outlines-core",
    setup="its schema converter, index, guide and NumPy kernel; the adapter walks trees",
    adapter_applies=["tree.dead-row", "tree.empty", "tree.matcher-restored", "tree.padding-bits"],
)


@adapter.op("matcher", fields=[*GRAMMAR_FIELDS, "script"], kinds=_KINDS)
def run_script(request: Json) -> Json:
    matcher = Matcher(request, max_rollback=sum(len(call.get("accept", [])) for call in request["script"]))
    first_mask, steps = matcher.mask(), list[Json]()
    for call in calls(request, steps):
        step: Json = {}
        if "accept" in call:
            step["accepted"] = len(list(takewhile(matcher.accept, call["accept"])))
        else:
            matcher.rollback(call["rollback"])
        steps.append(step | {"mask": matcher.mask()})
    return {"mask": first_mask, "steps": steps}


@adapter.op(
    "draft_tree",
    fields=[*GRAMMAR_FIELDS, "next_token", "next_sibling", "draft_tokens", "prefix", "then"],
    kinds=_KINDS,
)
def draft_tree(request: Json) -> Json:
    if not is_well_formed(request):
        raise Unsupported("next_token", "outlines-core takes no tree to refuse")
    matcher = Matcher(request, max_rollback=len(request["draft_tokens"]))
    for token in request["prefix"]:
        if not matcher.accept(token):
            raise Refused(f"the guide does not allow token {token}")
    result: Json = {"masks": node_masks(request, matcher), "mask_after": matcher.mask()}
    for token in request["then"]:
        is_accepted = matcher.accept(token)
        mask = mask_then(matcher.mask(), is_accepted=is_accepted, is_eos=token in request["eos"])
        result.setdefault("masks_then", []).append(mask)
    return result


@adapter.op("apply_mask", fields=["logits", "columns", "masks", "mask_words"])
def apply_mask(request: Json) -> Json:
    logits = array("logits", request["logits"], np.float32)
    masks = array("masks", request["masks"], np.uint32).view(np.int32)
    apply_token_bitmask_inplace(
        view("logits", logits, len(masks), request.get("columns")),
        view("masks", masks, len(masks), request.get("mask_words")),
    )
    return {"logits": logits}
