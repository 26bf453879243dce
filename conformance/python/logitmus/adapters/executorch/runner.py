"""Greedy generation by `TextLLMRunner`, through its Python binding."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

from logitmus import Json, Refused, Script, Unsupported

from . import model, tokenizer


def generate(request: Json) -> Json:
    script, count = Script(request["model"]), request["count"]
    if "random" in request:
        raise Unsupported("random", "the runner takes no seed: it seeds its sampler from the clock")
    if any(token >= script.vocab_size for prompt in request["prompts"] for token in prompt):
        raise Unsupported("prompts", "no text encodes to a token outside the vocabulary")
    outputs = [
        {"tokens": tokenizer.tokens_named("".join(pieces))}
        for pieces, _ in run(request, script, tokenizer.of_names(script.vocab_size))
    ]
    if "text" in request:
        _add_text(request, script, outputs)
    return {"outputs": [outputs[first : first + count] for first in range(0, len(outputs), count)]}


def _add_text(request: Json, script: Script, outputs: list[Json]) -> None:
    """Text does not tell the ids, so it comes from a second run, with a tokenizer that spells them."""
    text = request["text"]
    if text.get("keep_special") is False:
        raise Unsupported("text.keep_special", "the runner cannot be told to skip special tokens")
    if len(request.get("vocabulary", [])) != script.vocab_size:
        raise Unsupported("vocabulary", "no tokenizer can be built without a spelling for each token")
    spelling = tokenizer.of_spellings(request["vocabulary"], text.get("special", []))
    for output, (pieces, usage) in zip(outputs, run(request, script, spelling), strict=True):
        chunks = [{"text": piece} for piece in pieces]
        output |= {"stream": chunks} if text.get("stream") else {"text": "".join(pieces)}
        output["usage"] = usage


def run(
    request: Json, script: Script, tokenizer_json: Json, temperature: float = 0.0
) -> Iterator[tuple[list[str], Json]]:
    """For each sequence, the pieces that the runner gave its callback, and its counts of tokens."""
    context_length = max(map(len, request["prompts"]), default=0) + request["max_new_tokens"] + 1
    config = GenerationConfig(echo=False, max_new_tokens=request["max_new_tokens"], temperature=temperature)
    model.kernel.load(script, context_length)
    with tempfile.TemporaryDirectory(prefix="logitmus-") as folder:
        program, tokens = Path(folder, "model.pte"), Path(folder, "tokenizer.json")
        program.write_bytes(
            model.program(len(tokenizer_json["model"]["vocab"]), request["eos"], context_length)
        )
        tokens.write_text(json.dumps(tokenizer_json))
        runner = TextLLMRunner(str(program), str(tokens))
        for prompt in request["prompts"]:
            for _ in range(request["count"]):
                runner.reset()
                yield _one_sequence(runner, tokenizer.names(prompt), config)


def _one_sequence(runner: TextLLMRunner, prompt: str, config: GenerationConfig) -> tuple[list[str], Json]:
    pieces: list[str] = []
    usage: Json = {}
    try:
        runner.generate(
            prompt,
            config,
            pieces.append,
            lambda stats: usage.update(prompt=stats.num_prompt_tokens, generated=stats.num_generated_tokens),
        )
    except RuntimeError as cause:
        # The runner checks its arguments before the first token. A later failure is no refusal, but an error.
        if pieces:
            raise
        raise Refused(str(cause)) from cause
    finally:
        if model.kernel.failure is not None:
            raise model.kernel.failure
    return pieces, usage
