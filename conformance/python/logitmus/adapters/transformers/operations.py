"""The operations that transformers answers."""

import traceback
from pathlib import Path

import numpy as np
import torch
import transformers

from logitmus import Adapter, Json, Script, Unsupported, array

from ..releases import release
from . import constraints, processors
from .arguments import FIELDS, generation_arguments, left_padded, sampling, search_arguments
from .model import Model
from .shown import ADAPTER_APPLIES, Shown
from .version_4 import SCORER_PROFILE, CachelessModel

_RELEASE = release("transformers")
_HAS_CACHE = _RELEASE >= (5,)
_KINDS = [*processors.KINDS, *constraints.KINDS]
# transformers 5 has moved groups to remote code. Since 4.50, `SCORER_PROFILE` fits them and no other search.
_VARIETY = ["random", *(["beam_groups", "diversity_penalty"] if _RELEASE < (4, 50) else [])]
EARLY_STOPPING = {"immediate": True, "heuristic": False, "never": "never"}

# More threads only slow tensors this small, and could change the order of a sum from machine to machine.
torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
# A beam search reports every history at every step, so its reply grows with the square of the steps.
MOST_STEPS = 4096


def refusal(exception: Exception) -> str | None:
    """The message of a ValueError that a `raise` statement of transformers itself threw."""
    origin = traceback.extract_tb(exception.__traceback__)[-1]
    is_own = Path(origin.filename).is_relative_to(Path(transformers.__file__).parent)
    is_deliberate = isinstance(exception, ValueError) and (origin.line or "").startswith("raise ")
    return str(exception) if is_own and is_deliberate else None


adapter = Adapter(
    "transformers",
    transformers.__version__,
    setup="its generate() and processor classes, on the CPU",
    profile="transformers" if _RELEASE >= (4, 50) else SCORER_PROFILE,
    # Assisted generation takes one sequence a call.
    draw_budget={"sample": 40_000, "generate": 1200, "verify": 3000},
    logits_via="model" if _HAS_CACHE else None,
    # transformers enforces what `prefix_allowed_tokens_fn` answers, but that function decides where EOS is.
    # It has no stop sequences: a stopping criterion of the adapter's matches them.
    adapter_applies=[
        "constraint.eos-at-members",
        "stop.sequences",
        *(ADAPTER_APPLIES if _RELEASE >= (5,) else []),
    ],
    refusal=refusal,
)


@adapter.op(
    "beam_search",
    fields=[*FIELDS, "beam_width", "num_return", "length_penalty", "early_stopping", *_VARIETY],
    kinds=[*_KINDS, "seed"],
)
def beam_search(request: Json) -> Json:
    if request["max_new_tokens"] > MOST_STEPS:
        raise Unsupported("max_new_tokens", "the adapter would report too many tokens of history")
    model = scripted(request["model"])
    width: int = request["beam_width"]
    if width == 1 and _RELEASE < (4, 40):
        raise Unsupported("beam_width", "this release does not say where a row of its greedy loop ended")
    if request["early_stopping"] == "never" and request["length_penalty"] > 0 and _RELEASE < (4, 50):
        raise Unsupported("early_stopping", "no value of beam.stop_test describes this release's `never`")
    returned: int = request.get("num_return", width)
    arguments = search_arguments(request)
    prompts, start = arguments["input_ids"].shape
    hook = _Hook()
    groups: int = request.get("beam_groups", 1)
    arguments["logits_processor"].append(hook)
    result = model.generate(
        **arguments,
        num_beams=width,
        num_return_sequences=returned,
        length_penalty=request["length_penalty"],
        early_stopping=EARLY_STOPPING[request["early_stopping"]],
        return_dict_in_generate=True,
        output_scores=True,
    )
    if "beam_indices" in result:
        lengths = (result.beam_indices >= 0).sum(dim=1)
        if groups > 1:
            # A later group's `beam_indices` may have one entry too many, so what follows EOS is padding.
            is_eos = torch.isin(result.sequences[:, start:], torch.tensor(request["eos"], dtype=torch.long))
            lengths = lengths.minimum(1 + (is_eos.cumsum(dim=1) == 0).sum(dim=1))
        outputs = outputs_of(result.sequences, start, (start + lengths).tolist())
        for output, score in zip(outputs, result.sequences_scores, strict=True):
            output["score"] = score
    else:
        # A width of 1 is a greedy loop, which has no score.
        outputs = outputs_of(result.sequences, start, model.criteria.lengths(result.sequences.shape[1]))

    observed: list[list[Json]] = [[] for _ in range(prompts)]
    watched = {"hook": hook.by_step(prompts, groups)} | ({"cache": model.cached} if _HAS_CACHE else {})
    for step, views in enumerate(zip(*watched.values(), strict=True), start=1):
        histories = zip(*(view[:, start:].tolist() for view in views), strict=True)
        rows = [dict(zip(watched, row, strict=True)) for row in histories]
        for steps, own_rows in zip(observed, grouped(rows, width), strict=True):
            steps.append({"step": step, "rows": own_rows})
    return {"outputs": grouped(outputs, returned), "observed": observed}


def generate(request: Json) -> Json:
    model, options = scripted(request["model"]), sampling(request)
    if "draft" in request:
        if len(request["prompts"]) > 1:
            raise Unsupported("draft", "assisted generation takes one prompt")
        options["assistant_model"] = assistant = scripted(request["draft"]["model"])
        assistant.generation_config.update(
            num_assistant_tokens=request["draft"]["length"],
            num_assistant_tokens_schedule="constant",
            assistant_confidence_threshold=0.0,
        )
    # Only plain sampling returns several sequences from one call.
    in_one_call = "random" in request and "draft" not in request
    calls, rows_each = (1, request["count"]) if in_one_call else (request["count"], 1)
    outputs: list[list[Json]] = [[] for _ in request["prompts"]]
    for _ in range(calls):
        arguments = generation_arguments(request, rows_each)
        prompts, start = arguments["input_ids"].shape
        shown = Shown(request, prompts * rows_each)
        result = model.generate(**arguments, **options, **shown.arguments, num_return_sequences=rows_each)
        rows = outputs_of(result.sequences, start, model.criteria.lengths(result.sequences.shape[1]))
        shown.add_to(rows, model, result)
        for own_outputs, own_rows in zip(outputs, grouped(rows, rows_each), strict=True):
            own_outputs += own_rows
    return {"outputs": outputs}


def process(request: Json) -> Json:
    logits = torch.from_numpy(array("logits", request["logits"], np.float32))
    if logits.dim() == 3 and any(spec["kind"] != "repetition_penalty" for spec in request["processors"]):
        raise Unsupported("logits", "only the repetition penalty takes logits of rank 3")
    chain = processors.as_classes(request["processors"])
    return {"logits": chain(_histories(request["histories"], logits.shape[-1]), logits)}


def sample(request: Json) -> Json:
    """transformers has no sampler apart from `generate()`, so this is a generation of one token."""
    logits, count = array("logits", request["logits"], np.float32), request["count"]
    batch, vocab_size = len(logits), logits.shape[-1]
    histories = _histories(request["histories"] or [[]] * batch, vocab_size)
    if len(histories) != batch:
        raise Unsupported("histories", "a generation has one history for each row")
    # A first token beyond the vocabulary tells the model which row is asked for.
    input_ids = torch.cat([vocab_size + torch.arange(batch)[:, None], histories], dim=1)
    model = Model(vocab_size, lambda history: logits[history[0] - vocab_size])
    result = model.generate(
        input_ids.repeat_interleave(count, dim=0),
        **sampling(request),
        logits_processor=processors.as_classes(request["processors"]),
        max_new_tokens=1,
        return_dict_in_generate=True,
        output_scores=True,
    )
    return {
        "tokens": result.sequences[:, -1].reshape(batch, count),
        "support": [(~row.isneginf()).nonzero().flatten() for row in result.scores[0][::count]],
    }


if _RELEASE >= (5,):
    from .verification import verify

    _ROW_FIELDS = ["logits", "histories", "processors"]
    _GENERATE_FIELDS = [*FIELDS, "random", "count", "draft", "text", "logprobs", "row_constraints"]
    adapter.op("generate", fields=_GENERATE_FIELDS, kinds=[*_KINDS, "seed"])(generate)
    adapter.op("process", fields=_ROW_FIELDS, kinds=processors.KINDS)(process)
    adapter.op("sample", fields=[*_ROW_FIELDS, "random", "count"], kinds=[*processors.KINDS, "seed"])(sample)
    _VERIFY_FIELDS = ["model", "trees", "eos", "processors", "constraint", "random", "count"]
    adapter.op("verify", fields=_VERIFY_FIELDS, kinds=[*_KINDS, "seed", "draft_probs"])(verify)


class _Hook(transformers.LogitsProcessor):  # type: ignore[misc]
    """Records the histories that it is given at each step, and changes nothing."""

    def __init__(self) -> None:
        self.given: list[torch.Tensor] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.given.append(input_ids.clone())
        return scores

    def by_step(self, prompts: int, groups: int) -> list[torch.Tensor]:
        """It is called for each group in turn, with that group's rows of every prompt."""
        given = [rows.unflatten(0, (prompts, -1)) for rows in self.given]
        return [
            torch.cat(given[at : at + groups], dim=1).flatten(0, 1) for at in range(0, len(given), groups)
        ]


def scripted(model: Json) -> Model:
    script = Script(model)
    return (Model if _HAS_CACHE else CachelessModel)(script.vocab_size, script.logits)


def _histories(histories: list[list[int]], vocab_size: int) -> torch.Tensor:
    """Histories of one length. The processors read an id beyond the vocabulary as no token."""
    return left_padded(histories, vocab_size, max(map(len, histories), default=0))


def outputs_of(sequences: torch.Tensor, start: int, ends: list[int]) -> list[Json]:
    """transformers gives no finish reason."""
    rows = zip(sequences.tolist(), ends, strict=True)
    return [{"tokens": row[start:end], "padding": row[end:]} for row, end in rows]


def grouped(rows: list[Json], size: int) -> list[list[Json]]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]
