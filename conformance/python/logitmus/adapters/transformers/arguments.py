"""Turns what `beam_search` and `generate` have in common into arguments of `generate()`."""

import math
from collections.abc import Callable
from typing import Any

import tokenizers
import torch
import transformers

from logitmus import Automaton, Json, Unsupported

from ..releases import release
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


def generation_arguments(request: Json, rows_each: int) -> Json:
    """`rows_each` is the number of beams or samples to which `generate()` expands each prompt."""
    prompts = request["prompts"]
    length = max(map(len, prompts), default=0)
    padding = torch.tensor([length - len(prompt) for prompt in prompts]).repeat_interleave(rows_each)
    # With no pad id given, prompts get one of their own, so that the adapter's choice decides nothing.
    own_pad = request["model"]["vocab_size"]
    if release("transformers") < (5,) and "pad" not in request and padding.any() and request["processors"]:
        raise Unsupported("prompts", "this release's processors need a pad id within the vocabulary")
    arguments: Json = {
        "input_ids": left_padded(prompts, request.get("pad", own_pad), length),
        "attention_mask": left_padded([[1] * len(prompt) for prompt in prompts], 0, length),
        "eos_token_id": request["eos"] or None,
        "pad_token_id": request.get("pad"),
        "max_new_tokens": request["max_new_tokens"],
        "min_new_tokens": request["min_new_tokens"],
        **as_options(request["processors"], padding),
    }
    if "constraint" in request:
        automaton = Automaton(request["constraint"])
        arguments["prefix_allowed_tokens_fn"] = _allowed_tokens(automaton, request, length)
        if release("transformers") >= (5,) and bans_late(arguments):
            arguments["logits_processor"].append(_LateConflict(automaton, request, length))
    if request.get("stop_sequences"):
        criterion = _StopSequences(request["stop_sequences"], arguments["attention_mask"])
        arguments["stopping_criteria"] = transformers.StoppingCriteriaList([criterion])
    if request.get("stop_strings"):
        arguments |= {"stop_strings": request["stop_strings"], "tokenizer": tokenizer_of(request)}
    return arguments


def _tokens_at(automaton: Automaton, state: int, eos: list[int]) -> list[int]:
    return [*automaton.edges[state], *(eos if state in automaton.accepting else [])]


def _allowed_tokens(
    automaton: Automaton, request: Json, prompt_length: int
) -> Callable[[int, torch.Tensor], list[int]]:
    eos = request["eos"]
    has_stop_rules = bool(request.get("stop_sequences") or request.get("stop_strings"))

    def allowed(_prompt: int, history: torch.Tensor) -> list[int]:
        state = automaton.state_after(history[prompt_length:].tolist())
        if state is None:
            # transformers also asks about filler and rows that have ended, and raises on an empty answer.
            return eos or [0]
        tokens = _tokens_at(automaton, state, eos)
        if not tokens and has_stop_rules:
            raise Unsupported(
                "constraint", "a row in a dead end cannot be told from one that a stop rule ended"
            )
        return tokens

    return allowed


class _LateConflict(transformers.LogitsProcessor):  # type: ignore[misc]
    """Changes nothing. A constraint wins only over the bans that precede it, which no profile can say."""

    def __init__(self, automaton: Automaton, request: Json, prompt_length: int) -> None:
        self._automaton, self._eos, self._start = automaton, request["eos"], prompt_length
        self._prompts = len(request["prompts"])

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        for histories, rows in zip(input_ids.chunk(self._prompts), scores.chunk(self._prompts), strict=True):
            states = map(self._automaton.state_after, histories[:, self._start :].tolist())
            # A row that has left the constraint is filler, or has ended.
            allowed = [
                value
                for state, row in zip(states, rows, strict=True)
                if state is not None
                for value in row[_tokens_at(self._automaton, state, self._eos)].tolist()
            ]
            # Where the constraint has won, its tokens were 0 before the later ban.
            if set(allowed) - {0} == {-math.inf}:
                raise Unsupported("processors", "a ban that transformers applies late meets the constraint")
        return scores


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
