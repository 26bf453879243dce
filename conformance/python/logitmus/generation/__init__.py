"""Our beam search as a `custom_generate` of transformers. See docs/python.md."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..decoding import Constraint, Vocabulary


def beam_search(
    model: Any,
    input_ids: Any,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    *,
    constraint: "Constraint | None" = None,
    stop_sequences: Sequence[Sequence[int]] | None = None,
    stop_strings: str | Sequence[str] | None = None,
    vocabulary: "Vocabulary | None" = None,
    threads: int = 1,
    **model_kwargs: Any,
) -> Any:
    """Pass it as `model.generate(..., custom_generate=logitmus.beam_search)`, which forwards the keywords.

    `constraint` holds the generated tokens, in place of `prefix_allowed_tokens_fn`. Stop strings need
    `vocabulary`, since `generate` keeps its `tokenizer` from a custom search. `threads` are the CPU step's.
    A setting, logits processor or stopping criterion that is not handled raises `NotImplementedError`.

    Under `return_dict_in_generate` the result always has `sequences_scores` and `beam_indices`, even for one
    beam. `output_scores` adds each step's `scores`, which are slow to make. In those and the other outputs
    of each step, a row that holds no live beam means nothing. If a prompt has fewer sequences
    than `num_return_sequences`, its other rows hold only the prompt and padding, and score -inf.
    """
    # `help(logitmus)` loads this module, and must work without torch.
    from .search import search
    from .settings import invalid, stand_in_prompts, translate

    prompts, settings = translate(
        model, input_ids, logits_processor, stopping_criteria, generation_config, model_kwargs
    )
    settings["stop_strings"] += [stop_strings] if isinstance(stop_strings, str) else stop_strings or []
    if settings["stop_strings"] and vocabulary is None:
        raise invalid("stop_strings", "pass vocabulary=logitmus.Vocabulary(tokenizer, eos) too")
    settings.update(
        constraint=constraint, stop_sequences=stop_sequences, vocabulary=vocabulary, threads=threads
    )
    if input_ids.shape[1] == 0 and model_kwargs.get("inputs_embeds") is not None:
        prompts = stand_in_prompts(len(prompts), settings)
    return search(model, input_ids, logits_processor, generation_config, model_kwargs, prompts, settings)
