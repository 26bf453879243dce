"""`generate`, through the whole engine."""

from typing import Any

from vllm import SamplingParams, envs
from vllm.sampling_params import RequestOutputKind

from logitmus import Json, Refused, Unsupported

from .constraints import constraints_of, structured_outputs
from .engine import Engine, serving
from .parameters import sampling_params, seed_of, token_prompt


def generate(request: Json) -> Json:
    size, count, is_greedy = request["model"]["vocab_size"], request["count"], "random" not in request
    if not request["prompts"]:
        raise Unsupported("prompts", "vLLM takes prompts one by one, so it never sees an empty batch")
    draft = request.get("draft")
    if draft and (draft["model"]["vocab_size"] != size or not draft["length"]):
        raise Unsupported("draft", "the scripted drafter needs a length, and the model's vocabulary")
    # vLLM refuses to repeat a greedy request, so that is sent as many.
    copies, n = (count, 1) if is_greedy and count else (1, count)
    prompts, params = [], []
    for row, constraint in enumerate(constraints_of(request, len(request["prompts"]))):
        fields = _stops(request, constraint) | _shown(request)
        fields |= {"n": n, "seed": seed_of(request, row * count)}
        fields["structured_outputs"] = structured_outputs(constraint, request)
        params += [sampling_params(request["processors"], size, is_greedy=is_greedy, **fields)] * copies
        prompts += [token_prompt(request["prompts"][row], size)] * copies
    with serving(request, draft["length"] if draft else 0) as engine:
        if request.get("text", {}).get("stream"):
            outputs = [_streamed(request, chunks) for chunks in _stream(engine, prompts, params)]
        else:
            results = engine.generate(prompts, params, use_tqdm=False)
            outputs = [_whole(request, output) for result in results for output in result.outputs]
    return {"outputs": [outputs[start : start + count] for start in range(0, len(outputs), count)]}


def _stops(request: Json, constraint: Json | None) -> Json:
    sequences = request["stop_sequences"]
    if any(len(sequence) != 1 for sequence in sequences):
        raise Unsupported("stop_sequences", "vLLM stops at a token or a string, and not at a sequence of ids")
    if sequences and constraint:
        raise Unsupported("stop_sequences", "to vLLM's grammars, a stop token is one more EOS")
    if request["ignore_eos"] and len(request["eos"]) > 1:
        raise Unsupported("ignore_eos", "the further EOS ids are stop tokens that the adapter itself gives")
    # The generation config has the further EOS ids too, but those do not stop an engine in this process.
    stop_tokens = [*request["eos"][1:], *(token for [token] in sequences)]
    if len(set(stop_tokens)) > (most := envs.VLLM_MAX_STOP_TOKEN_IDS):
        field = "stop_sequences" if sequences else "eos"
        raise Unsupported(field, f"vLLM takes at most {most} stop tokens, which include the further EOS ids")
    return {
        "ignore_eos": request["ignore_eos"],
        "max_tokens": request["max_new_tokens"],
        "min_tokens": request["min_new_tokens"],
        "stop": request["stop_strings"],
        "stop_token_ids": stop_tokens,
    }


def _shown(request: Json) -> Json:
    fields = {"detokenize": "vocabulary" in request}
    if "logprobs" in request:
        fields["logprobs"] = min(request["logprobs"], request["model"]["vocab_size"])
    if "keep_special" in request.get("text", {}):
        fields["skip_special_tokens"] = not request["text"]["keep_special"]
    return fields


def _stream(engine: Engine, prompts: list[Json], params: list[SamplingParams]) -> list[list[Any]]:
    """The chunks of each sequence, as the server gets them."""
    for index, (prompt, own) in enumerate(zip(prompts, params, strict=True)):
        own.output_kind = RequestOutputKind.DELTA
        engine.llm_engine.add_request(str(index), engine._preprocess_cmpl_one(prompt), own)
    chunks: dict[tuple[int, int], list[Any]] = {}
    while engine.llm_engine.has_unfinished_requests():
        for result in engine.llm_engine.step():
            for chunk in result.outputs:
                chunks.setdefault((int(result.request_id), chunk.index), []).append(chunk)
    return [chunks[key] for key in sorted(chunks)]


def _whole(request: Json, output: Any) -> Json:
    result = {"tokens": list(output.token_ids)} | _chunk(request, output)
    if "text" in request and output.stop_reason is not None:
        stop = output.stop_reason
        result["stop"] = stop if isinstance(stop, str) else [stop]
    return result


def _streamed(request: Json, chunks: list[Any]) -> Json:
    last = _whole(request, chunks[-1])
    return {key: last[key] for key in ("finish", "stop") if key in last} | {
        "tokens": [token for chunk in chunks for token in chunk.token_ids],
        "stream": [_chunk(request, chunk) for chunk in chunks],
    }


def _chunk(request: Json, output: Any) -> Json:
    chunk: Json = {"text": output.text} if "text" in request else {}
    if output.finish_reason == "error":
        raise Refused("the request ended with the finish reason `error`")
    if output.finish_reason is not None:
        is_eos = output.finish_reason == "stop" and output.stop_reason in (None, *request["eos"])
        chunk["finish"] = "eos" if is_eos else output.finish_reason
    if output.logprobs is not None:
        # An entry without a token is kept, for the judge to see.
        tokens = [*output.token_ids, *[None] * len(output.logprobs)]
        chunk["logprobs"] = [_entry(request, *pair) for pair in zip(tokens, output.logprobs, strict=False)]
    return chunk


def _entry(request: Json, chosen: int | None, logprobs: dict[int, Any]) -> Json:
    def named(token: int) -> Json:
        text = logprobs[token].decoded_token
        is_spelled = text is not None and token not in request["eos"]
        return {"token": token, "value": logprobs[token].logprob} | ({"text": text} if is_spelled else {})

    # The padding of the vocabulary can tie with banned tokens for the last places.
    top = [named(token) for token in logprobs if token < request["model"]["vocab_size"]]
    return {"chosen": named(next(iter(logprobs)) if chosen is None else chosen), "top": top}
