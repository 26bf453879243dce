"""The runner takes and gives only text, so each request needs a `tokenizer.json`."""

from collections.abc import Iterable

from logitmus import Json, Unsupported

# Each token has a name of one character, from here on.
_FIRST = 0x10000
MOST_TOKENS = 0x110000 - _FIRST

# GPT-2's characters for bytes: the printable ones stand for themselves.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_ALPHABET = [chr(byte if byte in _PRINTABLE else 256 + _OTHERS.index(byte)) for byte in range(256)]


def names(tokens: Iterable[int]) -> str:
    return "".join(chr(_FIRST + token) for token in tokens)


def tokens_named(text: str) -> list[int]:
    return [ord(name) - _FIRST for name in text]


def of_names(vocab_size: int) -> Json:
    """Decodes each token to its name, so that the text tells the ids."""
    return _tokenizer(list(names(range(vocab_size))), [], None)


def of_spellings(vocabulary: list[str], special: list[int]) -> Json:
    """Byte-level, like GPT-2's. A spelled prompt could split otherwise, so second copies have the names."""
    spellings = [bytes.fromhex(spelling) for spelling in vocabulary]
    entries = [
        spelling.decode() if token in special else "".join(_ALPHABET[byte] for byte in spelling)
        for token, spelling in enumerate(spellings)
    ]
    if len(set(entries)) < len(entries):
        raise Unsupported("vocabulary", "a tokenizer.json cannot spell two tokens alike")
    return _tokenizer([*entries, *names(range(len(entries)))], special, {"type": "ByteLevel"})


def _tokenizer(entries: list[str], special: list[int], decoder: Json | None) -> Json:
    return {
        "added_tokens": [{"id": token, "content": entries[token], "special": True} for token in special],
        "normalizer": None,
        "pre_tokenizer": None,
        "decoder": decoder,
        "model": {"type": "BPE", "vocab": {entry: id for id, entry in enumerate(entries)}, "merges": []},
    }
