"""The tokenizer of a request's vocabulary."""

from typing import Any

import tokenizers
import transformers
from sglang.srt.hf_transformers import attach_additional_stop_token_ids
from transformers.convert_slow_tokenizer import bytes_to_unicode

from logitmus import Json, Unsupported

_LETTERS = bytes_to_unicode()
# Begins a suffix that tells apart tokens with the same bytes, and that decoding drops.
_MARK = "\ue000"


def new_tokenizer(request: Json, vocab_size: int) -> Any:
    """It works on bytes, and splits a text into as few tokens as it can. Only the model names EOS ids."""
    needs_text = "text" in request or request.get("stop_strings")
    vocabulary = request.get("vocabulary", []) if needs_text else []
    if needs_text and len(vocabulary) != vocab_size:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    special = set(request.get("text", {}).get("special", []))
    if any(token >= vocab_size for token in special):
        raise Unsupported("text.special", "no tokenizer can be built with a special token that it lacks")
    pieces: dict[str, int] = {}
    for token, spelling in enumerate(vocabulary):
        piece = "".join(_LETTERS[byte] for byte in bytes.fromhex(spelling))
        is_plain = piece and piece not in pieces and token not in special
        pieces[piece if is_plain else f"{piece}{_MARK}{token}"] = token
    # A real tokenizer can spell any stop string. The model never sees these further tokens.
    names = [*pieces, *(letter for letter in _LETTERS.values() if letter not in pieces)]
    core = tokenizers.Tokenizer(tokenizers.models.Unigram([(name, -1.0) for name in names]))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    unmark = tokenizers.decoders.Replace(tokenizers.Regex(_MARK + r"\d+"), "")
    core.decoder = tokenizers.decoders.Sequence([unmark, tokenizers.decoders.ByteLevel()])
    core.add_special_tokens([names[token] for token in sorted(special)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    attach_additional_stop_token_ids(tokenizer)
    return tokenizer
