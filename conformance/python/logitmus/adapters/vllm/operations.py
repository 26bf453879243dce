"""The one operation that vLLM's beam loop answers."""

from importlib.metadata import version

import torch
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import BeamSearchParams, StructuredOutputsParams

from logitmus import Adapter, Json, Unsupported

from .engine import ScriptedLLM

torch.set_num_threads(1)

adapter = Adapter(
    "vllm",
    version("vllm"),
    profile="vllm",
    # The loop builds 2k² Python objects a step, so wider cases would take most of a run's time.
    limits={"beam_width": 256},
    # The loop sends whole histories, and the cache that would serve them does not run.
    logits_via="hook",
    # The stand-ins decide where EOS is allowed, and compute every log-probability.
    adapter_applies=["constraint.eos-at-members", "numbers.no-nan"],
    refusal=lambda exception: str(exception) if isinstance(exception, VLLMValidationError) else None,
)


@adapter.op(
    "beam_search",
    fields=[
        *("model", "prompts", "eos", "constraint"),
        *("beam_width", "num_return", "max_new_tokens", "length_penalty"),
    ],
    kinds=["trie", "automaton"],
)
def beam_search(request: Json) -> Json:
    prompts, width = request["prompts"], request["beam_width"]
    if request.get("num_return", width) != width:
        raise Unsupported("num_return", "the loop returns as many sequences as it has beams")
    params = BeamSearchParams(
        beam_width=width,
        max_tokens=request["max_new_tokens"],
        length_penalty=float(request["length_penalty"]),
        # The grammar itself comes from `ScriptedLLM`.
        structured_outputs=StructuredOutputsParams(grammar="scripted") if "constraint" in request else None,
    )
    llm = ScriptedLLM(request)
    # The loop hands a prompt's priority on with each of its beams, which tells whose they are.
    results = llm.beam_search(prompts, params, priority=range(len(prompts)))
    outputs = [
        [{"tokens": beam.tokens[len(prompt) :], "score": beam.cum_logprob} for beam in result.sequences]
        for prompt, result in zip(prompts, results, strict=True)
    ]
    observed = [
        [
            {
                "step": step,
                "rows": [{"hook": tokens[len(prompt) :]} for owner, tokens in sent if owner == index],
            }
            for step, sent in enumerate(llm.sent, start=1)
        ]
        for index, prompt in enumerate(prompts)
    ]
    return {"outputs": outputs, "observed": observed}
