"""What a program written against a release could name still exists, and takes the arguments that it took."""

import importlib.util
import inspect
import pkgutil
from pathlib import Path

import numpy as np
import pytest

import logitmus

# The first release: the parameters that may be given by position, and then those that only have a name.
CALLS = {
    "Adapter": ("name version", "profile dtype limits logits_via adapter_applies refusal"),
    "Adapter.answer": ("self line", ""),
    "Adapter.op": ("self name", "fields kinds"),
    "Adapter.serve": ("self", ""),
    "Automaton": ("constraint", ""),
    "Automaton.state_after": ("self tokens", ""),
    "Script": ("model", ""),
    "Script.logits": ("self history", ""),
    "Unsupported": ("field message", ""),
    "array": ("field values dtype", ""),
    "exported": ("op request", ""),
    "reserve_stdio": ("", ""),
}
ADAPTERS = ["ctranslate2", "llguidance", "onnxruntime_genai", "transformers", "vllm", "xgrammar"]
ADAPTERS += ["executorch", "outlines_core", "sglang", "tensorrt_llm", "transformers_logitmus"]
# The second has a line for each name: `Matchers(constraint, count, *, max_rollback=, device=)`.
LINES = (Path(__file__).parents[2] / "tests/frozen/api/2/python.txt").read_text().splitlines()


@pytest.mark.parametrize("name", CALLS)
def test_a_call_still_binds(name):
    signature = inspect.signature(pkgutil.resolve_name(f"logitmus:{name}"))
    positional, named = (names.split() for names in CALLS[name])
    bound = signature.bind(*positional, **{key: key for key in named})
    assert all(key == value for key, value in bound.arguments.items())
    signature.bind(**{key: key for key in positional + named})


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition("(")[0])
def test_a_frozen_name_still_takes_its_arguments(line):
    name, is_call, parameters = line.removesuffix(")").partition("(")
    found = pkgutil.resolve_name(f"logitmus:{name}")
    if not is_call:
        return
    signature = inspect.signature(found)
    positional, _, named = (words.replace(",", "").split() for words in parameters.partition("*"))
    for keep in (lambda word: True, lambda word: not word.endswith("=")):
        first, rest = ([word.rstrip("=") for word in words if keep(word)] for words in (positional, named))
        bound = signature.bind(*first, **{key: key for key in rest})
        assert all(key == value for key, value in bound.arguments.items())


def test_the_settings_of_a_search_and_the_fields_of_errors_stay():
    names = (
        "num_return min_new_tokens length_penalty early_stopping eos stop_sequences stop_strings processors"
    )
    settings = dict.fromkeys([*names.split(), "profile", "threads"])
    logitmus.BeamStepper([[0]], vocab_size=1, beam_width=1, max_new_tokens=1, **settings)
    with pytest.raises(ValueError, match="count") as raised:
        logitmus.Matcher(logitmus.Constraint.trie([[1]], logitmus.Vocabulary(2, 0))).rollback(-1)
    assert (type(raised.value), raised.value.code) == (logitmus.DecodingError, "invalid_request")
    rejected = logitmus.Rejected("why", "over_limit", "model")
    assert isinstance(rejected, logitmus.Refused)
    assert (rejected.code, rejected.field) == ("over_limit", "model")


def test_the_least_that_a_call_needed_is_still_enough():
    assert callable(logitmus.Adapter("engine", "1").op("sample", fields=[]))


def test_names_and_attributes_stay():
    assert {name.split(".")[0] for name in CALLS} | {"Json", "Refused"} <= set(logitmus.__all__)
    assert logitmus.Json.__origin__ is dict
    assert str(logitmus.Refused("why")) == "why"
    assert logitmus.Unsupported("model", "why").field == "model"
    assert logitmus.Script({"vocab_size": 3}).vocab_size == 3
    assert logitmus.array("logits", ["-inf"], np.float32).dtype == np.float32
    automaton = logitmus.Automaton({"kind": "trie", "sequences": [[7]]})
    assert (automaton.start, automaton.accepting, automaton.edges) == (0, {1}, {0: {7: 1}, 1: {}})


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_can_still_be_started_by_its_name(name):
    package = importlib.util.find_spec(f"logitmus.adapters.{name}")
    assert "__main__" in [module.name for module in pkgutil.iter_modules(package.submodule_search_locations)]
