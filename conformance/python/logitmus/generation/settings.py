"""Turns what `generate` has prepared into the settings of a `BeamStepper`, and refuses the rest by name."""

import inspect
import math
import traceback
from typing import Any, NoReturn

import torch
import transformers

from ..decoding import DecodingError
from ..wire import Json

# Settings that choose another way to decode, each with the value that leaves it off, as None does.
_OFF = {
    "do_sample": False,
    "num_beam_groups": 1,
    "diversity_penalty": 0,
    "constraints": None,
    "force_words_ids": None,
    "penalty_alpha": 0,
    "dola_layers": None,
    "prompt_lookup_num_tokens": None,
    "assistant_early_exit": None,
    "use_mtp": False,
    "is_assistant": False,
    "low_memory": False,
    "compile_config": None,
}
# The argument from which `generate` builds each class that we refuse.
_ARGUMENTS = {
    "EncoderNoRepeatNGramLogitsProcessor": "encoder_no_repeat_ngram_size",
    "EncoderRepetitionPenaltyLogitsProcessor": "encoder_repetition_penalty",
    "ExponentialDecayLengthPenalty": "exponential_decay_length_penalty",
    "ForcedBOSTokenLogitsProcessor": "forced_bos_token_id",
    "ForcedEOSTokenLogitsProcessor": "forced_eos_token_id",
    "InfNanRemoveLogitsProcessor": "remove_invalid_values",
    "LogitNormalization": "renormalize_logits",
    "MaxTimeCriteria": "max_time",
    "PrefixConstrainedLogitsProcessor": "prefix_allowed_tokens_fn",
    "SuppressTokensAtBeginLogitsProcessor": "begin_suppress_tokens",
    "SynthIDTextWatermarkLogitsProcessor": "watermarking_config",
    "UnbatchedClassifierFreeGuidanceLogitsProcessor": "guidance_scale",
    "WatermarkLogitsProcessor": "watermarking_config",
}
_EARLY_STOPPING = {True: "immediate", False: "heuristic", "never": "never"}
_NEED_NO_HISTORY = ("temperature", "logit_bias", "forbidden_tokens")


def refuse(name: str, what: str = "it") -> NoReturn:
    raise NotImplementedError(f"{name}: logitmus.beam_search does not handle {what}")


def invalid(name: str, why: str) -> DecodingError:
    error = DecodingError(f"{name}: {why}")
    error.code = "invalid_request"
    return error


def translate(
    model: Any, input_ids: torch.Tensor, processors: Any, criteria: Any, config: Any, model_kwargs: Json
) -> tuple[list[list[int]], Json]:
    """The prompts without their padding, and the keywords of a stepper, all but `vocab_size` and `device`."""
    _refuse_other_decoding(model, config)
    if config.num_beams < 1:
        raise invalid("num_beams", f"is {config.num_beams}, but must be at least 1")
    if input_ids.dim() != 2:
        refuse("input_ids", f"{input_ids.dim()} dimensions")
    start = input_ids.shape[1]
    eos = [] if config._eos_token_tensor is None else config._eos_token_tensor.tolist()
    settings: Json = {
        "beam_width": config.num_beams,
        "num_return": config.num_return_sequences,
        "max_new_tokens": config.max_length - start,
        "min_new_tokens": 0,
        "length_penalty": config.length_penalty,
        "early_stopping": _EARLY_STOPPING[config.early_stopping or False],
        "eos": eos,
        "processors": [],
        "stop_strings": [],
        "profile": "transformers",
    }
    is_token = prompt_mask(model, input_ids, model_kwargs)
    for processor in processors:
        if (least := _least_length(processor)) is None:
            settings["processors"] += _specs(processor, is_token)
        elif set(processor.eos_token_id.tolist()) == set(eos):
            settings["min_new_tokens"] = max(settings["min_new_tokens"], least - start)
        else:
            refuse(type(processor).__name__, "other EOS ids than `eos_token_id`")
    for criterion in criteria:
        settings["stop_strings"] += _stop_strings(criterion, config.max_length, eos)

    rows = zip(input_ids[:: config.num_beams].cpu(), is_token[:: config.num_beams].cpu(), strict=True)
    return [row[kept].tolist() for row, kept in rows], settings


def stand_in_prompts(count: int, settings: Json) -> list[list[int]]:
    """For prompts that are only embeddings. A stepper needs a token, so nothing may look at it."""
    has_history = any(spec["kind"] not in _NEED_NO_HISTORY for spec in settings["processors"])
    if has_history or settings["stop_strings"] or settings["stop_sequences"]:
        refuse("inputs_embeds", "it without `input_ids`, where a penalty, a ban or a stop reads the prompt")
    return [[0]] * count


def prompt_mask(model: Any, input_ids: torch.Tensor, model_kwargs: Json) -> torch.Tensor:
    """Which of `input_ids` are no padding."""
    mask = model_kwargs.get("decoder_attention_mask" if model.config.is_encoder_decoder else "attention_mask")
    if mask is None:
        return torch.ones_like(input_ids, dtype=torch.bool)
    # The mask also covers embeddings, and what a given KV cache holds.
    return mask[:, mask.shape[1] - input_ids.shape[1] :].to(input_ids.device) != 0


def _refuse_other_decoding(model: Any, config: Any) -> None:
    for name, off in _OFF.items():
        if getattr(config, name, None) not in (None, off):
            refuse(name)
    if (mode := config.get_generation_mode().value) not in ("beam_search", "greedy_search"):
        refuse("generation_config", mode)
    # `generate` drops these three before it calls a custom search, so only its frame still has them.
    generate = inspect.unwrap(transformers.GenerationMixin.generate).__code__
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()) if frame.f_code is generate)
    if (frame := next(frames, None)) is not None:
        given = [frame.f_locals[name] for name in ("synced_gpus", "assistant_model", "streamer")]
        for name, value in model._extract_generation_mode_kwargs(None, {}, *given).items():
            if value is not False:
                refuse(name)


def _refuse_class(instance: Any, argument: str) -> NoReturn:
    name = getattr(instance, "__name__", type(instance).__name__)
    refuse(_ARGUMENTS.get(name, argument), name)


# Types are compared exactly, here and below, since a subclass may do anything.
def _least_length(processor: Any) -> int | None:
    if type(processor) is transformers.MinLengthLogitsProcessor:
        return int(processor.min_length)
    if type(processor) is transformers.MinNewTokensLengthLogitsProcessor:
        return int(processor.prompt_length_to_skip + processor.min_new_tokens)
    return None


def _specs(processor: Any, is_token: torch.Tensor) -> list[Json]:
    match type(processor):
        case transformers.TemperatureLogitsWarper:
            return [{"kind": "temperature", "value": processor.temperature}]
        case transformers.RepetitionPenaltyLogitsProcessor:
            if (ignored := processor.prompt_ignore_length) is not None:
                padding = (is_token.cumsum(dim=1) == 0).sum(dim=1).cpu()
                if (torch.as_tensor(ignored).cpu() > padding).any():
                    refuse("prompt_ignore_length", "ignoring more than the padding")
            return [{"kind": "repetition_penalty", "penalty": processor.penalty}]
        case transformers.NoRepeatNGramLogitsProcessor:
            return [{"kind": "no_repeat_ngram", "size": processor.ngram_size}]
        case transformers.SuppressTokensLogitsProcessor:
            tokens = processor.suppress_tokens.tolist()
            return [{"kind": "forbidden_tokens", "tokens": tokens}] if tokens else []
        case transformers.NoBadWordsLogitsProcessor:
            # Unlike its `sequence_bias`, this still has a word that is an EOS id.
            return [_bad_words(processor.bad_word_ids)]
        case transformers.SequenceBiasLogitsProcessor:
            biases = processor.sequence_bias.items()
            if any(len(tokens) > 1 and amount != -math.inf for tokens, amount in biases):
                refuse("sequence_bias", "a finite bias on several tokens")
            single = [[int(tokens[0]), _number(amount)] for tokens, amount in biases if len(tokens) == 1]
            words = [tokens for tokens, _ in biases if len(tokens) > 1]
            specs: list[Json] = [{"kind": "logit_bias", "bias": single}] if single else []
            return specs + ([_bad_words(words)] if words else [])
    _refuse_class(processor, "logits_processor")


def _bad_words(words: Any) -> Json:
    return {"kind": "bad_words", "sequences": [[int(token) for token in word] for word in words]}


def _number(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def _stop_strings(criterion: Any, max_length: int, eos: list[int]) -> list[str]:
    """Those of a criterion. The length and the EOS ids are among the settings already."""
    match type(criterion):
        case transformers.StopStringCriteria:
            return list(criterion.stop_strings)
        case transformers.MaxLengthCriteria if criterion.max_length == max_length:
            return []
        case transformers.EosTokenCriteria if set(criterion.eos_token_id.tolist()) == set(eos):
            return []
    _refuse_class(criterion, "stopping_criteria")
