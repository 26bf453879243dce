"""The one operation that our search answers."""

import transformers

import logitmus
from logitmus import Adapter, Constraint, DecodingError, Json, Unsupported, Vocabulary

from ..transformers import operations as plain
from ..transformers.arguments import FIELDS, generation_arguments

_PROCESSORS = [
    "logit_bias",
    "repetition_penalty",
    "no_repeat_ngram",
    "bad_words",
    "forbidden_tokens",
    "temperature",
]
_CONSTRAINTS = ["trie", "automaton", "after", "regex", "grammar", "json_schema", "token_references"]
# The plain adapter would translate these into callbacks and a tokenizer.
_OUR_KEYWORDS = ["constraint", "stop_sequences", "stop_strings"]


def _refusal(exception: Exception) -> str | None:
    return str(exception) if isinstance(exception, DecodingError) else plain.refusal(exception)


adapter = Adapter(
    "transformers-logitmus",
    transformers.__version__,
    setup="its generate() with custom_generate=logitmus.beam_search, on the CPU",
    profile="transformers",
    logits_via="model",
    refusal=_refusal,
)


@adapter.op(
    "beam_search",
    fields=[*FIELDS, "beam_width", "num_return", "length_penalty", "early_stopping"],
    kinds=[*_PROCESSORS, *_CONSTRAINTS],
)
def beam_search(request: Json) -> Json:
    if request["max_new_tokens"] > plain.MOST_STEPS:
        raise Unsupported("max_new_tokens", "the adapter would report too many tokens of history")
    model = plain.scripted(request["model"])
    width: int = request["beam_width"]
    returned: int = request.get("num_return", width)
    arguments = generation_arguments(
        {key: request[key] for key in request if key not in _OUR_KEYWORDS}, width
    )
    prompts, start = arguments["input_ids"].shape
    result = model.generate(
        **arguments,
        **_our_keywords(request),
        custom_generate=logitmus.beam_search,
        num_beams=width,
        num_return_sequences=returned,
        length_penalty=request["length_penalty"],
        early_stopping=plain.EARLY_STOPPING[request["early_stopping"]],
        return_dict_in_generate=True,
    )
    outputs = plain.outputs_of(
        result.sequences, start, (start + (result.beam_indices >= 0).sum(dim=1)).tolist()
    )
    for output, score in zip(outputs, result.sequences_scores, strict=True):
        output["score"] = score

    observed: list[list[Json]] = [[] for _ in range(prompts)]
    for step, cached in enumerate(model.cached, start=1):
        rows = [{"cache": history} for history in cached[:, start:].tolist()]
        for steps, own_rows in zip(observed, plain.grouped(rows, len(rows) // prompts), strict=True):
            steps.append({"step": step, "rows": own_rows})
    return {"outputs": plain.grouped(outputs, returned), "observed": observed}


def _our_keywords(request: Json) -> Json:
    keywords = {name: request[name] for name in ("stop_sequences", "stop_strings")}
    if "vocabulary" in request:
        spellings = [bytes.fromhex(spelling) for spelling in request["vocabulary"]]
        keywords["vocabulary"] = Vocabulary(spellings, request["eos"])
    if "constraint" in request:
        vocabulary = keywords.get("vocabulary") or Vocabulary(request["model"]["vocab_size"], request["eos"])
        keywords["constraint"] = Constraint.compile(request["constraint"], vocabulary)
    return keywords
