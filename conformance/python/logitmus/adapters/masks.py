"""What the adapters of grammar engines have in common."""

from collections import defaultdict
from typing import Any

from numpy.typing import NDArray

from logitmus import Json, Unsupported

GRAMMAR_FIELDS = ["vocab_size", "eos", "constraint", "vocabulary"]
GRAMMAR_KINDS = ["trie", "automaton", "regex", "grammar"]


def spellings(request: Json) -> list[bytes]:
    """The bytes of each token, from which to build the engine's tokenizer."""
    if request["constraint"]["kind"] in ("trie", "automaton"):
        # The grammar names tokens by id, so their spellings only have to differ.
        return [b"t%07d" % token for token in range(request["vocab_size"])]
    if len(request.get("vocabulary", [])) != request["vocab_size"]:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    return [bytes.fromhex(spelling) for spelling in request["vocabulary"]]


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
