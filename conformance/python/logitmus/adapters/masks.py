"""What the adapters of grammar engines have in common."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitmus import Json, Unsupported, array

GRAMMAR_FIELDS = ["vocab_size", "eos", "constraint", "vocabulary"]
GRAMMAR_KINDS = ["trie", "automaton", "regex", "grammar", "json_schema", "after", "token_references"]


def parts(request: Json) -> list[Json]:
    """The constraints to concatenate: an automaton that waits for each marker, and then the innermost."""
    constraint, waits = request["constraint"], []
    ordinary = [token for token in range(request["vocab_size"]) if token not in request["eos"]]
    while constraint["kind"] == "after":
        waits.append(_until(constraint["marker"], ordinary))
        constraint = constraint["constraint"]
    return [*waits, constraint]


def _until(marker: list[int], tokens: list[int]) -> Json:
    """Its members end with their first marker. A state counts how much of one has just come."""

    def matched(recent: list[int]) -> int:
        return max(
            count for count in range(len(recent) + 1) if recent[len(recent) - count :] == marker[:count]
        )

    edges = [[state, it, matched([*marker[:state], it])] for state in range(len(marker)) for it in tokens]
    return {"kind": "automaton", "start": 0, "accepting": [len(marker)], "edges": edges}


def is_on_text(constraint: Json) -> bool:
    if constraint["kind"] == "after":
        return is_on_text(constraint["constraint"])
    return constraint["kind"] not in ("trie", "automaton")


def has_schema(request: Json) -> bool:
    return bool(parts(request)[-1]["kind"] == "json_schema")


def calls(request: Json, steps: list[Json]) -> Iterator[Json]:
    """The calls of a script. The caller adds each one's step to `steps` before it takes the next.

    Under a schema an engine may refuse a valid token, and then there is less to roll back.
    """
    is_cut, taken = has_schema(request), 0
    for call in request["script"]:
        if "accept" in call:
            yield call
            taken += steps[-1]["accepted"]
        else:
            count = min(call["rollback"], taken) if is_cut else call["rollback"]
            yield {"rollback": count}
            taken -= count


def spellings(request: Json) -> list[bytes]:
    """The bytes of each token, from which to build the engine's tokenizer."""
    if not is_on_text(request["constraint"]):
        # The grammar names tokens by id, so their spellings only have to differ.
        return [b"t%07d" % token for token in range(request["vocab_size"])]
    if len(request.get("vocabulary", [])) != request["vocab_size"]:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    return [bytes.fromhex(spelling) for spelling in request["vocabulary"]]


def left_out(request: Json, token: int) -> str:
    """The tokens that `!<[token]>` does not match, such as `1,31`: itself, EOS, and those without bytes."""
    silent = (other for other, spelling in enumerate(request["vocabulary"]) if not spelling)
    return ",".join(map(str, sorted({token, *request["eos"], *silent})))


def tokens_by_target(edges: dict[int, int]) -> dict[int, str]:
    """For each state that a state's edges lead to, the tokens that lead there, such as `1,31`."""
    tokens_to = defaultdict(list)
    for token, target in edges.items():
        tokens_to[target].append(str(token))
    return {target: ",".join(tokens) for target, tokens in tokens_to.items()}


def view(field: str, buffer: NDArray[Any], rows: int, columns: int | None) -> NDArray[Any]:
    """The top left corner of a buffer, which shares its memory and its strides."""
    if buffer.ndim != 2 or rows > len(buffer) or (columns or 0) > buffer.shape[1]:
        raise Unsupported(field, "the view does not lie within its buffer")
    return buffer[:rows, :columns]


class Target:
    """Where a matcher writes its masks: a row of the request's `fill`, or else of a buffer of its own."""

    def __init__(self, request: Json, words: int) -> None:
        self._is_given = "fill" in request
        fill = request.get("fill", {"buffer": [[0xFFFF_FFFF] * words], "row": 0})
        self._buffer = array("fill.buffer", fill["buffer"], np.uint32)
        self.view = view("fill.buffer", self._buffer.view(np.int32), len(self._buffer), words)
        self.row: int = fill["row"]
        if self.row >= len(self._buffer):
            raise Unsupported("fill.row", "the row does not lie within its buffer")

    def read(self) -> NDArray[np.uint32]:
        mask: NDArray[np.uint32] = self.view[self.row].copy().view(np.uint32)
        return mask

    def result(self) -> Json:
        return {"buffer": self._buffer} if self._is_given else {}


def written_rows(
    over_zeros: NDArray[np.uint32], over_ones: NDArray[np.uint32], vocab_size: int
) -> list[NDArray[np.uint32] | None]:
    """The rows of one call, made once over zeros and once over ones. None is a row that kept both whole."""
    unwritten = (over_zeros == 0).all(axis=1) & (~over_ones == 0).all(axis=1)
    stale = np.unpackbits(
        (over_zeros ^ over_ones).view(np.uint8), axis=1, count=vocab_size, bitorder="little"
    )
    if stale[~unwritten].any():
        raise RuntimeError("a written row depends on what the buffer held before")
    return [None if skipped else row for skipped, row in zip(unwritten, over_ones, strict=True)]


def mask_then(
    mask: NDArray[np.uint32] | None, *, is_accepted: bool, is_eos: bool
) -> NDArray[np.uint32] | None:
    """An entry of `masks_then`. None tells a refusal, but for an EOS it would pass for the end."""
    return mask if is_accepted or is_eos else None
