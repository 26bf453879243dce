"""The loop: transformers runs the model and keeps its KV cache, and a `BeamStepper` chooses."""

from typing import Any

import torch
from transformers.generation import utils

from ..decoding import BeamStepper
from ..wire import Json
from .prefill import prefill
from .results import Trace, as_tensors
from .scores import Scores
from .settings import prompt_mask, refuse


def search(
    model: Any,
    input_ids: torch.Tensor,
    processors: Any,
    config: Any,
    model_kwargs: Json,
    prompts: list[list[int]],
    settings: Json,
) -> Any:
    is_token = prompt_mask(model, input_ids, model_kwargs)
    outputs = prefill(model, input_ids, config, model_kwargs)
    logits = _last_logits(outputs)
    stepper = BeamStepper(prompts, vocab_size=logits.shape[1], device=logits.device, **settings)
    views = [torch.from_dlpack(view) for view in (stepper.parents, stepper.tokens)]
    trace, sequences = Trace(logits.shape[1]), input_ids
    per_step: dict[str, tuple[Any, ...]] = {}
    wanted = _wanted_of_the_model(model, config)
    scores = Scores(processors, is_token, settings) if _wants(config, "scores") else None
    while True:
        model_kwargs = model._update_model_kwargs_for_generation(
            outputs, model_kwargs, is_encoder_decoder=model.config.is_encoder_decoder
        )
        shown = {name: getattr(outputs, name) for name in wanted}
        if _wants(config, "logits"):
            shown["logits"] = logits.to(input_ids.device, torch.float32, copy=True)
        if scores is not None:
            shown["scores"] = scores.of(sequences, logits, stepper)
        per_step = {name: (*per_step.get(name, ()), value) for name, value in shown.items()}

        stepper.step(logits)
        # The prompt's logits may be large.
        del outputs, logits
        if stepper.is_done():
            break
        parents, tokens = (view.to(input_ids.device, torch.long, copy=True) for view in views)
        trace.add(parents, tokens)
        sequences = torch.cat([sequences[parents], tokens[:, None].to(sequences.dtype)], dim=1)
        if config.num_beams > 1:
            _reorder_cache(model, model_kwargs, parents)
        if scores is not None:
            scores.follow(parents, tokens)
        new_tokens = 1 if model_kwargs["use_cache"] else None
        inputs = model.prepare_inputs_for_generation(
            sequences, next_sequence_length=new_tokens, **model_kwargs
        )
        outputs = model(**inputs, return_dict=True)
        logits = _last_logits(outputs)

    # `generate` has made the first EOS id the pad id, if there was none.
    pad = -1 if config._pad_token_tensor is None else int(config._pad_token_tensor)
    tokens, lengths, final_scores = as_tensors(stepper.results(), config.num_return_sequences, pad)
    tokens, lengths = tokens.to(input_ids.device), lengths.to(input_ids.device)
    starts = input_ids[:: config.num_beams].repeat_interleave(config.num_return_sequences, dim=0)
    sequences = torch.cat([starts, tokens.flatten(0, 1)], dim=1)
    if not config.return_dict_in_generate:
        return sequences
    fields = per_step | {
        "sequences": sequences,
        "sequences_scores": final_scores.flatten().to(input_ids.device),
        "beam_indices": trace.rows_of(tokens, lengths, config.num_beams).flatten(0, 1),
        "cache": model_kwargs.get(_cache_name(model_kwargs)),
    }
    if not model.config.is_encoder_decoder:
        return utils.GenerateBeamDecoderOnlyOutput(**fields)
    for name in ("attentions", "hidden_states"):
        if _wants(config, name):
            fields[f"encoder_{name}"] = model_kwargs["encoder_outputs"].get(name)
    return utils.GenerateBeamEncoderDecoderOutput(**fields)


def _wants(config: Any, name: str) -> bool:
    return bool(config.return_dict_in_generate and getattr(config, f"output_{name}"))


def _wanted_of_the_model(model: Any, config: Any) -> list[str]:
    names = [name for name in ("attentions", "hidden_states") if _wants(config, name)]
    if not model.config.is_encoder_decoder:
        return names
    return [f"decoder_{name}" for name in names] + (["cross_attentions"] if "attentions" in names else [])


def _last_logits(outputs: Any) -> torch.Tensor:
    """They are copied only if the stepper cannot read them where they are."""
    logits = outputs.logits[:, -1]
    if logits.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        logits = logits.float()
    if logits.device.type not in ("cpu", "cuda"):
        logits = logits.cpu()
    return logits if logits.stride(1) == 1 and logits.stride(0) >= logits.shape[1] else logits.contiguous()


def _cache_name(model_kwargs: Json) -> str:
    return next((name for name in utils.ALL_CACHE_NAMES if name in model_kwargs), "cache")


def _reorder_cache(model: Any, model_kwargs: Json, parents: torch.Tensor) -> None:
    name = _cache_name(model_kwargs)
    if (cache := model_kwargs.get(name)) is None:
        return
    if hasattr(model, "_reorder_cache"):
        model_kwargs[name] = model._reorder_cache(cache, parents)
    elif hasattr(cache, "reorder_cache"):
        cache.reorder_cache(parents)
    else:
        refuse(name, f"a {type(cache).__name__}, which cannot be reordered")
