"""`generate` and `beam_search`, through the whole engine."""

from typing import Any

from logitmus import Json, Unsupported

from .engine import ScriptedEngine
from .grammar import Grammars
from .parameters import rows_of, stop_rules


def generate(engine: ScriptedEngine, request: Json) -> Json:
    text, top, count = request.get("text", {}), request.get("logprobs"), request["count"]
    has_temperature = any(spec["kind"] == "temperature" for spec in request["processors"])
    if top is not None and has_temperature and "random" not in request:
        raise Unsupported("logprobs", "SGLang's greedy decoding is a temperature of 0, and has no other")
    extra: Json = {"n": count} | (
        {"skip_special_tokens": not text["keep_special"]} if "keep_special" in text else {}
    )
    answers = _ask(
        engine,
        request,
        extra,
        stream=text.get("stream", False),
        return_logprob=top is not None,
        # It refuses to list more tokens than there are.
        top_logprobs_num=min(top or 0, request["model"]["vocab_size"]),
    )
    return {"outputs": [[_output(request, chunks) for chunks in samples] for samples in answers]}


def beam_search(engine: ScriptedEngine, request: Json) -> Json:
    width: int = request["beam_width"]
    if request["length_penalty"] != 1:
        raise Unsupported("length_penalty", "no request can set SGLang's length penalty, which is 1")
    if request["early_stopping"] != "heuristic":
        raise Unsupported("early_stopping", "SGLang has no stop test to choose")
    count = request.get("num_return", width)
    if width == 1 and count > 1:
        raise Unsupported("num_return", "at a width of 1, SGLang reads it as the number of samples")
    for field in ("constraint", "min_new_tokens", "stop_strings"):
        if width > 1 and request.get(field):
            raise Unsupported(field, "by design, SGLang refuses it in a beam search")
    # It wants 2k tokens to choose from, as any real vocabulary has.
    least_tokens = 2 * width if width > 1 else 0
    # A width of 1 is no search, and would sample unless it is told not to.
    extra = {"beam_width": width, "n": count} | ({"top_k": -1} if width > 1 else {})
    answers = _ask(engine, request, extra, least_tokens=least_tokens)
    beams = [answer["meta_info"].get("beam_results", [answer]) for ((answer,),) in answers]
    return {"outputs": [[_beam(request, beam) for beam in found] for found in beams]}


def _ask(
    engine: ScriptedEngine, request: Json, extra: Json, *, least_tokens: int = 0, **options: Any
) -> list[list[list[Json]]]:
    """For each prompt and each of its samples, the chunks of the answer. One that is not streamed has one."""
    prompts, vocab_size, count = request["prompts"], request["model"]["vocab_size"], request.get("count", 1)
    if not prompts:
        raise Unsupported("prompts", "a batch has at least one request")
    rows, stops = rows_of(request, len(prompts)), stop_rules(request)
    if "draft" in request and any(row.parameters.get("min_p", 0) > 0 for row in rows):
        raise Unsupported("processors", "by design, SGLang refuses min-p under speculation")
    grammars = Grammars(request, vocab_size, len(prompts))
    # One call says for all of its prompts whether they begin with reasoning.
    groups: dict[bool, list[int]] = {}
    for index in range(len(prompts)):
        groups.setdefault(grammars.is_late(index), []).append(index)
    batches = [
        {
            "input_ids": [prompts[index] for index in group],
            "sampling_params": [
                rows[it].parameters | stops | grammars.parameters(it) | extra for it in group
            ],
            "custom_logit_processor": rows[0].processor,
            "require_reasoning": is_late,
        }
        | options
        for is_late, group in groups.items()
    ]
    engine.load(request, max(vocab_size, least_tokens), grammars.backend)
    chunks: list[list[list[Json]]] = [[[] for _ in range(count)] for _ in prompts]
    for group, answers in zip(groups.values(), engine.ask(batches), strict=True):
        for place, answer in enumerate(answers):
            prompt, sample = divmod(answer.get("index", place), count)
            chunks[group[prompt]][sample].append(answer)
    return chunks


def _beam(request: Json, beam: Json) -> Json:
    info = beam["meta_info"]
    score = {"score": info["sequence_score"]} if "sequence_score" in info else {}
    return {"tokens": beam["output_ids"]} | _finish(request, info) | score


def _output(request: Json, chunks: list[Json]) -> Json:
    info = chunks[-1]["meta_info"]
    output = {"tokens": [token for chunk in chunks for token in chunk["output_ids"]]} | _finish(request, info)
    if "text" not in request and "logprobs" not in request:
        return output
    output["usage"] = {"prompt": info["prompt_tokens"], "generated": info["completion_tokens"]}
    if (matched := info["finish_reason"].get("matched")) is not None:
        output["stop"] = matched if isinstance(matched, str) else [matched]
    shown = [_shown(request, chunk) for chunk in chunks]
    return output | ({"stream": shown} if request.get("text", {}).get("stream") else shown[0])


def _shown(request: Json, chunk: Json) -> Json:
    info = chunk["meta_info"]
    shown = _finish(request, info) | ({"text": chunk["text"]} if "text" in request else {})
    if "logprobs" in request:
        chosen = info.get("output_token_logprobs", [])
        tops = info.get("output_top_logprobs") or [[]] * len(chosen)
        shown["logprobs"] = [
            {"chosen": _entry(*entry), "top": [_entry(*other) for other in top]}
            for entry, top in zip(chosen, tops, strict=True)
        ]
    return shown


def _entry(value: float, token: int, _text: None) -> Json:
    return {"token": token, "value": value}


def _finish(request: Json, info: Json) -> Json:
    """SGLang says `stop` for EOS too, and names the token."""
    if (reason := info["finish_reason"]) is None:
        return {}
    if reason["type"] == "abort":
        raise RuntimeError(f"the request was aborted: {reason['message']}")
    return {"finish": "eos" if reason.get("matched") in request["eos"] else reason["type"]}
