"""`beam_search`, through `LLM.beam_search` and the whole engine."""

import re

from vllm.sampling_params import MAX_LOGPROB_TOKEN_IDS, BeamSearchParams

from logitmus import Json, Refused, Unsupported

from .constraints import structured_outputs
from .engine import serving
from .parameters import sampling_params, token_prompt

# Each step sends every beam to the engine anew, so a longer search takes minutes.
_MOST_STEPS = 2048


def beam_search(request: Json) -> Json:
    prompts, width, size = request["prompts"], request["beam_width"], request["model"]["vocab_size"]
    if request.get("num_return", width) != width:
        raise Unsupported("num_return", "vLLM returns as many sequences as it has beams")
    if request["max_new_tokens"] > _MOST_STEPS:
        raise Unsupported("max_new_tokens", f"the adapter drives a search of at most {_MOST_STEPS} steps")
    allowed = sampling_params(request["processors"], size, is_greedy=True).allowed_token_ids
    if allowed and ("constraint" in request or len(allowed) > MAX_LOGPROB_TOKEN_IDS):
        message = f"beams take at most {MAX_LOGPROB_TOKEN_IDS} allowed tokens, and none with a constraint"
        raise Unsupported("processors", message)
    params = BeamSearchParams(
        beam_width=width,
        max_tokens=request["max_new_tokens"],
        length_penalty=float(request["length_penalty"]),
        allowed_token_ids=allowed,
        structured_outputs=structured_outputs(request.get("constraint"), request),
    )
    if params.structured_outputs:
        # As if the engine had been started with this backend. Its beam search raises under the default.
        params.structured_outputs._backend = "xgrammar"
    # Each step asks for twice as many log-probabilities as there are beams.
    with serving(request, least_width=2 * width) as engine:
        try:
            results = engine.beam_search([token_prompt(prompt, size) for prompt in prompts], params)
        except RuntimeError as error:
            # The search checks no grammar itself, and lets xgrammar's message through, with its time.
            if len(engine.steps) > 1 or not (found := re.search(r"\.cc:\d+: (.*)", str(error))):
                raise
            raise Refused(found[1]) from error
    outputs = [
        [{"tokens": beam.tokens[len(prompt) :], "score": beam.cum_logprob} for beam in result.sequences]
        for prompt, result in zip(prompts, results, strict=True)
    ]
    observed = [
        [
            {"step": step, "rows": [{"hook": tokens[len(prompt) :]} for tokens in beams[index]]}
            for step, beams in enumerate(engine.steps, start=1)
        ]
        for index, prompt in enumerate(prompts)
    ]
    return {"outputs": outputs, "observed": observed}
