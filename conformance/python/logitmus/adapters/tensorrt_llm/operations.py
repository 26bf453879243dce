"""The operations that TensorRT-LLM's PyTorch backend answers. It does not pad."""

from typing import Any

import tensorrt_llm

from logitmus import Adapter, Json, Unsupported

from . import engine, options

_FIELDS = ["model", "prompts", "eos", "pad", "max_new_tokens", "min_new_tokens", "processors"]
_EARLY_STOPPING = {"heuristic": 0, "immediate": 1, "never": 2}

adapter = Adapter(
    "tensorrt-llm",
    tensorrt_llm.__version__,
    setup="its LLM API, by an adapter that was tested only against a stand-in",
    profile="tensorrt-llm",
    limits=engine.LIMITS,
    draw_budget={"generate": 2400},
    logits_via="hook",
)


@adapter.op(
    "beam_search",
    fields=[*_FIELDS, "beam_width", "num_return", "length_penalty", "early_stopping", "diversity_rate"],
    kinds=options.BEAM_KINDS,
)
def beam_search(request: Json) -> Json:
    width: int = request["beam_width"]
    search = options.common(request) | {"best_of": width, "n": request.get("num_return", width)}
    if width == 1:
        search = options.greedy(search)
    elif len(request["eos"]) > 1:
        raise Unsupported("eos", "no profile says that a beam keeps its slot for one step after a stop token")
    elif request["early_stopping"] == "never" and request["length_penalty"] > 0:
        raise Unsupported("early_stopping", "no value of beam.stop_test describes the engine's `never`")
    else:
        search |= {
            "use_beam_search": True,
            "length_penalty": float(request["length_penalty"]),
            "early_stopping": _EARLY_STOPPING[request["early_stopping"]],
            "beam_search_diversity_rate": float(request["diversity_rate"]),
            # Without log-probabilities there is no score. This asks for those of the chosen tokens.
            "logprobs": 0,
        }
    results = engine.run(request["model"], width, [(prompt, search) for prompt in request["prompts"]])
    return {
        # With fewer sequences than beams, the engine leaves the other rows empty.
        "outputs": [[_output(beam, request) for beam in beams if beam.token_ids] for beams, _ in results],
        "observed": [
            [
                {"step": step, "rows": [{"hook": history} for history in histories]}
                for step, histories in enumerate(forcer.shown, start=1)
            ]
            for _, forcer in results
        ],
    }


@adapter.op(
    "generate", fields=[*_FIELDS, "stop_sequences", "random", "count"], kinds=[*options.KINDS, "seed"]
)
def generate(request: Json) -> Json:
    common, count = options.common(request), request["count"]

    def own(index: int) -> Json:
        if "random" not in request:
            return options.greedy(common)
        # With no temperature the engine would be greedy.
        return {"temperature": 1.0} | common | {"seed": request["random"]["seed"] + index}

    # The engine refuses several greedy sequences for one prompt, so each is a request of its own.
    prompts = [prompt for prompt in request["prompts"] for _ in range(count)]
    results = engine.run(request["model"], 1, [(prompt, own(index)) for index, prompt in enumerate(prompts)])
    outputs = [_output(output, request) for own_outputs, _ in results for output in own_outputs]
    return {"outputs": [outputs[first : first + count] for first in range(0, len(outputs), count)]}


def _output(completion: Any, request: Json) -> Json:
    """The engine says `stop` for EOS too, and names the token only if it is a stop token."""
    finish = completion.finish_reason
    if finish == "stop" and completion.stop_reason in [None, *request["eos"]]:
        finish = "eos"
    if finish not in ("eos", "stop", "length"):
        raise RuntimeError(f"the request ended as {finish!r}")
    output = {"tokens": list(completion.token_ids), "finish": finish}
    if request.get("beam_width", 1) > 1 and completion.cumulative_logprob is not None:
        output["score"] = completion.cumulative_logprob
    return output
