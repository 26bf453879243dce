"""The rows of scripts/compare-python. Each gives some work's name, and the seconds of each side."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.modeling_outputs import CausalLMOutputWithPast

import logitmus
from logitmus import BeamStepper, Constraint, Vocabulary

from .table import Table

Rows = Iterator[tuple[str, dict[str, float]]]
LEVELS, EOS = 4, 0
OURS, THEIRS = "generate with logitmus.beam_search", "generate with prefix_allowed_tokens_fn"
SECONDS_OF_STEPS = 0.6

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class WrongResult(Exception):
    pass


def steps(command: list[str], rounds: int) -> Rows:
    for width in [8, 128]:
        rust, python = [], []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                words = [
                    "--backend=cpu",
                    "--threads=1",
                    f"--filter=beam-step/k{width}",
                    "--save-inputs",
                    folder,
                ]
                report = json.loads(subprocess.check_output([*command, "bench", "--json", *words]))
                rust.append(report["results"][0]["median_us"] / 1e6)
                python.append(_step_seconds(Path(folder, f"beam-step-k{width}")))
        sides = {"Rust": statistics.median(rust), "Python": statistics.median(python)}
        yield f"A step at width {width}", sides


def _step_seconds(stem: Path) -> float:
    inputs = json.loads(stem.with_suffix(".json").read_text())
    width, size, expected = inputs["width"], inputs["vocab_size"], inputs["sums"]
    # NumPy would ask for huge pages, which the Rust side does not have.
    logits = torch.frombuffer(bytearray(stem.with_suffix(".logits").read_bytes()), dtype=torch.float32)
    windows = [logits.view(-1, size)[step : step + width] for step in range(len(expected))]
    stepper = BeamStepper(
        [[1]], vocab_size=size, beam_width=width, max_new_tokens=len(expected) + 1, eos=inputs["eos"]
    )
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS_OF_STEPS
    while len(times) < 10 or time.perf_counter() < deadline:
        stepper.reset()
        for step, window in enumerate(windows):
            started = time.perf_counter()
            stepper.step(window)
            # The first step has one live beam.
            times += [time.perf_counter() - started] if step else []
        if not np.array_equal(stepper.sums, np.array(expected[-1], np.float32)):
            raise WrongResult(f"at width {width}, the sums through Python are not the oracle's")
    return statistics.median(times)


def _catalogue(count: int, codes: int, vocab_size: int) -> tuple[Constraint, Table]:
    """As in `logitmus bench`, each level has codes of its own, at the end of the vocabulary."""
    ids: NDArray[np.int32] = np.random.default_rng(2).integers(codes, size=(count, LEVELS), dtype=np.int32)
    ids += vocab_size - codes * np.arange(LEVELS, 0, -1, dtype=np.int32)
    return Constraint.trie(ids, Vocabulary(vocab_size, EOS)), Table(ids)


def _generations(
    model: Any, prompts: torch.Tensor, width: int, trie: Constraint, table: Table
) -> dict[str, Callable[[], Any]]:
    def generate(**search: Any) -> Any:
        return model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            num_beams=width,
            num_return_sequences=width,
            max_new_tokens=LEVELS,
            eos_token_id=EOS,
            pad_token_id=EOS,
            **search,
        )[:, -LEVELS:].view(len(prompts), width, LEVELS)

    return {
        OURS: lambda: generate(custom_generate=logitmus.beam_search, constraint=trie),
        THEIRS: lambda: generate(prefix_allowed_tokens_fn=table.callback(prompts.shape[1])),
    }


def _in_turns(sides: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """Each side gives `[prompts][width][LEVELS]` tokens. A first round warms up, and all are checked."""
    times: dict[str, list[float]] = {side: [] for side in sides}
    expected = None
    for _ in range(1 + rounds):
        for side, search in sides.items():
            started = time.perf_counter()
            found = search()
            times[side].append(time.perf_counter() - started)
            # Rounding may swap two sequences of nearly one score.
            found = [sorted(sequences) for sequences in np.asarray(found).tolist()]
            if found != (expected := expected or found):
                raise WrongResult(f"{side} gives other sequences than {next(iter(sides))}")
    return {side: statistics.median(seconds[1:]) for side, seconds in times.items()}


class _Config(transformers.PretrainedConfig):  # type: ignore[misc]
    model_type = "free"


class _Free(transformers.PreTrainedModel, transformers.GenerationMixin):  # type: ignore[misc]
    """A model that costs nothing and has no KV cache."""

    config_class = _Config

    def __init__(self, logits: torch.Tensor) -> None:
        super().__init__(_Config(vocab_size=logits.shape[1], num_hidden_layers=1))
        self.anchor = torch.nn.Parameter(torch.zeros(1))
        self.generation_config.use_cache = False
        self.logits = logits

    def forward(
        self, input_ids: torch.Tensor, attention_mask: Any = None, **_: Any
    ) -> CausalLMOutputWithPast:
        return CausalLMOutputWithPast(logits=self.logits[:, None])


def retrieval(rounds: int) -> Rows:
    prompts, width, codes = 32, 128, 8192
    size = 1 + LEVELS * codes
    trie, table = _catalogue(10_000_000, codes, size)
    # A prompt's beams have equal rows, each in its own memory. Were they to differ by rank, the searches
    # would part once rounding had swapped two close beams.
    rows = 2.3 * torch.randn(prompts, size, generator=torch.Generator().manual_seed(1))
    logits = rows.repeat_interleave(width, dim=0)

    def stepped() -> Any:
        stepper = BeamStepper(
            [[1]] * prompts, vocab_size=size, beam_width=width, max_new_tokens=LEVELS, constraint=trie
        )
        while not stepper.is_done():
            stepper.step(logits)
        return [[found.tokens for found in results] for results in stepper.results()]

    sides = _generations(_Free(logits), torch.ones(prompts, 1, dtype=torch.long), width, trie, table)
    sides |= {
        "torch over a sparse table": lambda: table.search(logits, width)[0],
        "BeamStepper alone": stepped,
    }
    yield "Retrieval", _in_turns(sides, rounds)


def whole_generate(rounds: int) -> Rows:
    name = "HuggingFaceTB/SmolLM2-135M"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(
        "The next item is", return_tensors="pt"
    ).input_ids
    trie, table = _catalogue(100_000, 256, model.config.vocab_size)
    work = f"SmolLM2-135M at width 64, after a prompt of {prompt.shape[1]} tokens"
    yield work, _in_turns(_generations(model, prompt, 64, trie, table), rounds)
