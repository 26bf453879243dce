"""The adapter for outlines-core shows nothing of what it adds to a request."""

import importlib
import json

import pytest

pytest.importorskip("outlines_core")
pytest.importorskip("numba")

adapter = importlib.import_module("logitmus.adapters.outlines_core.operations").adapter


def run(pattern, script, **request):
    constraint = {"kind": "regex", "pattern": pattern}
    request |= {"vocab_size": 2, "vocabulary": ["61", "24"], "constraint": constraint, "script": script}
    return json.loads(adapter.answer(json.dumps({"id": "1", "op": "matcher"} | request)))


def test_the_extra_tokens_are_neither_shown_nor_accepted():
    result = run(r"[\x00a]?", [{"accept": [2]}, {"accept": [3]}])["result"]
    assert result == {"mask": [1], "steps": [{"accepted": 0, "mask": [1]}] * 2}


def test_a_vocabulary_need_not_spell_every_member():
    assert run("ab", [{"accept": [0]}], eos=[1])["result"]["steps"] == [{"accepted": 1, "mask": [0]}]


def test_the_engine_is_not_credited_with_a_rollback_of_eos():
    assert "unsupported" in run("a", [{"accept": [0, 1]}, {"rollback": 1}], eos=[1])
