"""What an adapter of the first release could name still exists, and takes the arguments that it took."""

import importlib.util
import inspect
import pkgutil

import numpy as np
import pytest

import logitmus

# The parameters that may be given by position, and then those that may only be given by name.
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


@pytest.mark.parametrize("name", CALLS)
def test_a_call_still_binds(name):
    signature = inspect.signature(pkgutil.resolve_name(f"logitmus:{name}"))
    positional, named = (names.split() for names in CALLS[name])
    bound = signature.bind(*positional, **{key: key for key in named})
    assert all(key == value for key, value in bound.arguments.items())
    signature.bind(**{key: key for key in positional + named})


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
