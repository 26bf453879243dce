"""The protocol's processors, as transformers' own classes and options."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
import transformers

from logitmus import Json, Unsupported

from ..releases import release

_IS_VERSION_4 = release("transformers") < (5,)


def _sequence_bias(spec: Json) -> Any:
    if _IS_VERSION_4:
        return {(token,): float(amount) for token, amount in spec["bias"]}
    return [[[token], float(amount)] for token, amount in spec["bias"]]


def _typical_mass(spec: Json) -> float:
    if spec["p"] in (0, 1):
        raise Unsupported("processors", "by design, transformers takes a typical-p between 0 and 1")
    return float(spec["p"])


class _Translation(NamedTuple):
    class_name: str
    argument: Callable[[Json], Any]
    # The option by which `generate()` builds the class itself.
    option: str | None = None


# Those with an option stand in the order in which `generate()` applies them.
_TRANSLATIONS: Mapping[str, _Translation] = {
    "logit_bias": _Translation(
        "SequenceBiasLogitsProcessor",
        _sequence_bias,
        "sequence_bias",
    ),
    "repetition_penalty": _Translation(
        "RepetitionPenaltyLogitsProcessor", lambda spec: float(spec["penalty"]), "repetition_penalty"
    ),
    "no_repeat_ngram": _Translation(
        "NoRepeatNGramLogitsProcessor", lambda spec: spec["size"], "no_repeat_ngram_size"
    ),
    "bad_words": _Translation("NoBadWordsLogitsProcessor", lambda spec: spec["sequences"], "bad_words_ids"),
    "forbidden_tokens": _Translation(
        "SuppressTokensLogitsProcessor", lambda spec: spec["tokens"], "suppress_tokens"
    ),
    "temperature": _Translation("TemperatureLogitsWarper", lambda spec: float(spec["value"])),
    "top_k": _Translation("TopKLogitsWarper", lambda spec: spec["k"]),
    "top_p": _Translation("TopPLogitsWarper", lambda spec: spec["p"]),
    "min_p": _Translation("MinPLogitsWarper", lambda spec: spec["p"]),
    "typical_p": _Translation("TypicalLogitsWarper", _typical_mass),
}

KINDS = [kind for kind, translation in _TRANSLATIONS.items() if hasattr(transformers, translation.class_name)]
KINDS += ["min_keep"]


def as_classes(chain: list[Json], padding: torch.Tensor | None = None) -> transformers.LogitsProcessorList:
    """A chain, in order. `padding` is the number of pad tokens at the start of each row."""
    processors = transformers.LogitsProcessorList()
    for outer in chain:
        spec, extra = outer, {}
        if outer["kind"] == "min_keep":
            spec, extra = outer["processor"], {"min_tokens_to_keep": outer["count"]}
            if spec["kind"] not in ("top_p", "min_p", "typical_p"):
                raise Unsupported("processors", f"transformers has no least count for {spec['kind']}")
        translation = _TRANSLATIONS[spec["kind"]]
        # This is the one class that can be told of padding, and `generate()` tells it.
        if spec["kind"] == "repetition_penalty" and not _IS_VERSION_4:
            extra = {"prompt_ignore_length": padding}
        processors.append(getattr(transformers, translation.class_name)(translation.argument(spec), **extra))
    return processors


def bans_late(options: Json) -> bool:
    """Whether these arguments of `generate()` can ban a token once its constraint has been applied."""
    never_ban = (transformers.TemperatureLogitsWarper, transformers.RepetitionPenaltyLogitsProcessor)
    return "suppress_tokens" in options or any(
        not isinstance(processor, never_ban) for processor in options["logits_processor"]
    )


def as_options(chain: list[Json], padding: torch.Tensor) -> Json:
    """A chain as arguments of `generate()`.

    Most users set options, so as much of the chain goes that way as their fixed order allows. The rest
    follows as `logits_processor`. A kind that occurs twice gets no option, which its class would replace.
    """
    kinds = [spec["kind"] for spec in chain]
    options: Json = {}
    for kind, translation in _TRANSLATIONS.items():
        taken = len(options)
        if translation.option and kinds[taken : taken + 1] == [kind] and kinds.count(kind) == 1:
            options[translation.option] = translation.argument(chain[taken])
    return options | {"logits_processor": as_classes(chain[len(options) :], padding)}
