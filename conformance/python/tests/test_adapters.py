"""The adapters that ship report what their engines did, and no more."""

import importlib
import json

import numpy as np
import pytest

from logitmus.adapters.masks import mask_then, written_rows

ONES = 0xFFFFFFFF
# Each token is followed by the next, up to the EOS id 3.
COUNTING = {
    "model": {
        "vocab_size": 4,
        "rows": [{"history": [1], "logits": [0, 0, 9, 0]}],
        "default": [0, 0, 0, 9],
    },
    "eos": [3],
    "max_new_tokens": 4,
}


def ask(engine, op, request):
    # The adapter's package comes first, as it may set the engine's environment.
    importlib.import_module(f"logitmus.adapters.{engine}")
    pytest.importorskip(engine)
    adapter = importlib.import_module(f"logitmus.adapters.{engine}.operations").adapter
    return json.loads(adapter.answer(json.dumps({"id": "1", "op": op} | request)))


def test_a_row_is_unwritten_only_if_none_of_it_was_written():
    def rows(over_zeros, over_ones):
        return written_rows(np.array(over_zeros, np.uint32), np.array(over_ones, np.uint32), 40)

    unwritten, stale_padding = rows([[0, 0], [5, 1]], [[ONES, ONES], [5, 0xFFFFFF01]])
    assert unwritten is None
    assert stale_padding.tolist() == [5, 0xFFFFFF01]
    with pytest.raises(RuntimeError, match="held before"):
        rows([[5, 0]], [[5, ONES]])


def test_a_refused_token_never_looks_like_an_accepted_one():
    mask = np.array([6], np.uint32)
    assert mask_then(mask, is_accepted=False, is_eos=False) is None
    assert mask_then(mask, is_accepted=False, is_eos=True) is mask


def test_llguidance_forces_text_as_it_does_by_default():
    request = {"vocab_size": 4, "eos": [3], "constraint": {"kind": "regex", "pattern": "ab"}, "script": []}
    spelled = ask("llguidance", "matcher", request | {"vocabulary": ["61", "6162", "62", "24"]})
    assert spelled["result"]["mask"] == [0b10]
    assert "unsupported" in ask("llguidance", "matcher", request | {"vocabulary": ["61", "63", "64", "24"]})


def test_llguidance_is_not_offered_the_eos_id_that_it_adds():
    trie = {"kind": "trie", "sequences": [[], [0], [1]]}
    reply = ask("llguidance", "matcher", {"vocab_size": 2, "constraint": trie, "script": [{"accept": [2]}]})
    assert reply["result"]["steps"][0]["accepted"] == 0


def test_a_dead_end_of_llguidance_is_shown_under_a_schema():
    request = {"vocab_size": 2, "eos": [1], "vocabulary": ["22", ""], "script": [{"accept": [0]}]}
    schema = {"kind": "json_schema", "schema": {"enum": ["a", "b"]}}
    script = [{"accept": [0]}, {"rollback": 1}]
    reply = ask("llguidance", "matcher", request | {"constraint": schema, "script": script})
    assert [step["mask"] for step in reply["result"]["steps"]] == [[0], [0b1]]
    regex = {"kind": "regex", "pattern": '"[ab]"'}
    assert "unsupported" in ask("llguidance", "matcher", request | {"constraint": regex})


def test_a_write_of_xgrammar_past_the_buffer_is_reported():
    reply = ask("xgrammar", "apply_mask", {"logits": [[1, 2, 3, 4, 5]], "masks": [[0x1F]]})
    assert "past the end" in reply["error"]["message"]


def test_onnx_runtime_is_not_given_back_the_eos_that_it_drops():
    reply = ask("onnxruntime_genai", "generate", COUNTING | {"prompts": [[1], [2]]})
    assert reply["result"]["outputs"] == [[{"tokens": [2]}], [{"tokens": [3]}]]


def test_onnx_runtime_is_given_a_pad_id_wherever_it_can_tell_it_from_padding():
    def reply(*prompts):
        return ask("onnxruntime_genai", "generate", COUNTING | {"prompts": prompts, "pad": 0})

    assert "result" in reply([1, 0])
    assert "result" in reply([0, 1], [1])
    assert "unsupported" in reply([1, 0], [1])


@pytest.mark.parametrize("links", [[1, 2, 1], [1, -1, 2], [2, -1, -1], [0, -1, -1], [1, 2]])
def test_transformers_is_given_no_tree_that_is_not_one_chain(links):
    tree = {"prompt": [1], "next_token": links, "next_sibling": [-1] * 3, "draft_tokens": [1, 2, 0]}
    assert "unsupported" in ask("transformers", "verify", {"model": COUNTING["model"], "trees": [tree]})


def test_transformers_is_not_credited_with_stop_sequences():
    assert "stop.sequences" in ask("transformers", "hello", {})["result"]["adapter_applies"]


def test_the_longest_row_of_transformers_is_never_cut():
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers")
    watched = importlib.import_module("logitmus.adapters.transformers.model").WatchedCriteria
    criteria = watched([lambda ids, *_, **__: ids[:, -1] == 3])
    for length in (1, 2, 3):
        criteria(torch.tensor([[3, 0, 0], [1, 3, 2]])[:, :length], None)
    assert criteria.lengths(3) == [1, 3]
