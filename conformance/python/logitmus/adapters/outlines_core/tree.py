"""Walks a draft tree with one guide, which advances into each node and rolls back out of it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from logitmus import Json

from .matcher import Matcher


def is_well_formed(tree: Json) -> bool:
    size = len(tree["draft_tokens"])
    if not len(tree["next_token"]) == len(tree["next_sibling"]) == size:
        return False
    links = [link for link in tree["next_token"] + tree["next_sibling"] if link != -1]
    if len(set(links)) < len(links) or not all(0 < link < size for link in links):
        return False
    # Following links from the nodes that nothing links to reaches all but those of a cycle.
    reached = list(set(range(size)) - set(links))
    for node in reached:
        reached.extend(link for link in (tree["next_token"][node], tree["next_sibling"][node]) if link != -1)
    return len(reached) == size and tree["next_sibling"][:1] in ([], [-1])


def node_masks(request: Json, matcher: Matcher) -> NDArray[np.uint32]:
    masks = np.zeros((len(request["draft_tokens"]), (request["vocab_size"] + 31) // 32), np.uint32)
    if not len(masks) or (root := matcher.mask()) is None:
        return masks
    masks[0] = root
    path = [_children(request, 0)]
    while path:
        node = next(path[-1], None)
        if node is None:
            path.pop()
            matcher.rollback(1 if path else 0)
        elif matcher.advance(request["draft_tokens"][node]):
            masks[node] = matcher.mask()
            path.append(_children(request, node))
    return masks


def _children(tree: Json, node: int) -> Iterator[int]:
    child = tree["next_token"][node]
    while child != -1:
        yield child
        child = tree["next_sibling"][child]
