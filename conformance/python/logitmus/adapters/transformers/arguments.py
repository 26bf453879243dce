"""Turns what `beam_search`, `generate` and `verify` have in common into arguments of `generate()`."""

from typing import Any

import tokenizers
import torch
import transformers

from logitmus import Json, Unsupported

from ..releases import release
from .constraints import Constraints, LateConflict
from .processors import as_options, bans_late

FIELDS = ["model", "prompts", "eos", "pad", "max_new_tokens", "min_new_tokens", "processors", "constraint"]
# Before that, a stopping criterion gave one verdict for the whole batch.
if release("transformers") >= (4, 39):
    FIELDS += ["stop_sequences"]
if release("transformers") >= (5,):
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    FIELDS += ["stop_strings", "vocabulary"]


def left_padded(rows: list[list[int]], pad: int, length: int) -> torch.Tensor:
    padded = [[pad] * (length - len(row)) + row for row in rows]
    return torch.tensor(padded, dtype=torch.long).reshape(len(rows), length)


def generation_arguments(request: Json, rows_each: int, generated: int = 0) -> Json:
    """`rows_each` is the number of beams or samples to which `generate()` expands each prompt.

    The last `generated` tokens of a prompt have been generated already, so the constraint sees them.
    """
    prompts = request["prompts"]
    length = max(map(len, prompts), default=0)
    padding = torch.tensor([length - len(prompt) for prompt in prompts]).repeat_interleave(rows_each)
    # With no pad id given, prompts get one of their own, so that the adapter's choice decides nothing.
    own_pad = request["model"]["vocab_size"]
    if release("transformers") < (5,) and "pad" not in request and padding.any() and request["processors"]:
        raise Unsupported(
            "prompts", "the adapter's pad id is beyond the vocabulary of this release's processors"
        )
    arguments: Json = {
        "input_ids": left_padded(prompts, request.get("pad", own_pad), length),
        "attention_mask": left_padded([[1] * len(prompt) for prompt in prompts], 0, length),
        "eos_token_id": request["eos"] or None,
        "pad_token_id": request.get("pad"),
        "max_new_tokens": request["max_new_tokens"],
        "min_new_tokens": request["min_new_tokens"],
        **as_options(request["processors"], padding),
    }
    if "constraint" in request or request.get("row_constraints"):
        constraints = Constraints(request, length - generated)
        arguments["prefix_allowed_tokens_fn"] = constraints.allowed
        if release("transformers") >= (5,) and bans_late(arguments):
            arguments["logits_processor"].append(LateConflict(constraints))
    if request.get("stop_sequences"):
        criterion = _StopSequences(request["stop_sequences"], arguments["attention_mask"])
        arguments["stopping_criteria"] = transformers.StoppingCriteriaList([criterion])
    if request.get("stop_strings"):
        arguments |= {"stop_strings": request["stop_strings"], "tokenizer": tokenizer_of(request)}
    return arguments


def sampling(request: Json) -> Json:
    if "random" not in request:
        return {"do_sample": False}
    torch.manual_seed(request["random"]["seed"])
    # Left alone, top_k is 50.
    return {"do_sample": True, "top_k": 0}


def search_arguments(request: Json) -> Json:
    """Those of a beam search, which may be sampled or have groups."""
    chain, options = request["processors"], sampling(request)
    # As an option, a temperature comes after all else. Truncations go as classes, since their options keep at
    # least two tokens for each beam.
    if "random" in request and chain and chain[-1]["kind"] == "temperature":
        chain, options["temperature"] = chain[:-1], float(chain[-1]["value"])
    if request.get("beam_groups", 1) > 1 or request.get("diversity_penalty"):
        if request["beam_groups"] == 1 or not request["diversity_penalty"]:
            raise Unsupported("beam_groups", "transformers takes groups and their penalty only together")
        options["num_beam_groups"] = request["beam_groups"]
        options["diversity_penalty"] = float(request["diversity_penalty"])
    return generation_arguments(request | {"processors": chain}, request["beam_width"]) | options


class _StopSequences(transformers.StoppingCriteria):  # type: ignore[misc]
    """Says whether a row ends with a sequence. When to ask, and what to do then, is up to transformers.

    Like transformers' stop strings, a sequence may begin in the prompt.
    """

    def __init__(self, sequences: list[list[int]], attention_mask: torch.Tensor) -> None:
        self._sequences = sequences
        self._padding = (attention_mask == 0).sum(dim=1)

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        padding = self._padding.repeat_interleave(len(input_ids) // len(self._padding)).tolist()
        histories = [row[start:] for row, start in zip(input_ids.tolist(), padding, strict=True)]
        return torch.tensor([any(row[-len(stop) :] == stop for stop in self._sequences) for row in histories])


def tokenizer_of(request: Json) -> transformers.PreTrainedTokenizerFast:
    """A real byte-level tokenizer, like GPT-2's, with the request's spellings."""
    vocab_size = request["model"]["vocab_size"]
    if len(request.get("vocabulary", [])) != vocab_size:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    alphabet, mark = bytes_to_unicode(), "\N{NUMERO SIGN}"
    ids: dict[str, int] = {}
    for token, spelling in enumerate(request["vocabulary"]):
        name = "".join(alphabet[byte] for byte in bytes.fromhex(spelling))
        # Names must differ where spellings do not, so a repeat gets a suffix that the decoder drops.
        ids[f"{name}{mark}{token}" if name in ids else name] = token
    # StopStringCriteria encodes this word, to decode other tokens after it.
    ids.setdefault("abcdef", vocab_size + 1)
    # It also refuses a string that no token can spell. A byte-level tokenizer has every byte.
    ids = {name: vocab_size + 2 + byte for byte, name in alphabet.items()} | ids
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids))
    drop_suffix = tokenizers.decoders.Replace(tokenizers.Regex(f"{mark}[0-9]+"), "")
    tokenizer.decoder = tokenizers.decoders.Sequence([drop_suffix, tokenizers.decoders.ByteLevel()])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)
