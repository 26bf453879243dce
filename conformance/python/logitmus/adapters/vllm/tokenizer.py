"""A byte-level tokenizer of transformers with a request's vocabulary, as vLLM would load it with a model."""

import functools
from typing import Any

import tokenizers
import transformers
from vllm.tokenizers.hf import get_cached_tokenizer

from logitmus import Json, Unsupported

from ..masks import is_on_text

# The byte-level alphabet: a printable byte stands for itself, and the others are numbered from U+0100.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_LETTERS = {byte: 0x100 + rank for rank, byte in enumerate(_OTHERS)}
# No two tokens can have one name, so a repeated spelling gets these, which the decoder removes.
_AGAIN = "\u2063"
# It follows the request's tokens. Its logit is -inf, and it is the EOS of a request that has none.
SPARE = "<|spare|>"


def tokenizer_of(request: Json) -> Any:
    size, spellings = request["model"]["vocab_size"], request.get("vocabulary")
    if spellings is not None and len(spellings) != size:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    eos, special = request["eos"], request.get("text", {}).get("special", [])
    if max([*eos, *special], default=0) >= size:
        raise Unsupported("eos", "a tokenizer has no special token outside its vocabulary")
    constraints = filter(None, [request.get("constraint"), *request.get("row_constraints", [])])
    is_read = any(map(is_on_text, constraints))
    if spellings is None and (is_read or request.get("stop_strings") or "text" in request):
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    if is_read and spellings and any(spellings[token] for token in special if token not in eos):
        raise Unsupported("text.special", "vLLM hides the bytes of a special token from its grammars")
    return _tokenizer(size, spellings and tuple(spellings), tuple(eos), tuple(special), is_read)


@functools.lru_cache(maxsize=16)
def _tokenizer(
    size: int,
    spellings: tuple[str, ...] | None,
    eos: tuple[int, ...],
    special: tuple[int, ...],
    is_read: bool,
) -> Any:
    ids: dict[str, int] = {}
    silent = []
    for token in range(size):
        name = (
            bytes.fromhex(spellings[token]).decode("latin-1").translate(_LETTERS)
            if spellings
            else f"t{token}"
        )
        if token in eos:
            name = f"<|eos{token}|>"
        elif not name:
            # As a special token, it is hidden from grammars too.
            name = _AGAIN
            silent.append(token)
        elif name in ids and is_read:
            raise Unsupported("vocabulary", "a tokenizer cannot show a grammar two tokens of one spelling")
        while name in ids:
            name += _AGAIN
        ids[name] = token
    ids[SPARE] = size
    names = list(ids)
    core = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    decoders = tokenizers.decoders
    core.decoder = decoders.Sequence([decoders.Replace(_AGAIN, ""), decoders.ByteLevel()])
    core.add_special_tokens([names[token] for token in (*eos, *special, *silent, size)])
    first_eos = names[eos[0]] if eos else SPARE
    return get_cached_tokenizer(
        transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token=first_eos)
    )
