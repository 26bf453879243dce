"""The adapter for vLLM translates faithfully, and replaying a kernel's paths changes no result."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="vLLM is not installed")

SEEDED = {"vocab_size": 6, "default": {"seed": 3}}
UNIFORM = {"vocab_size": 4, "default": [0, 0, 0, 0]}
CHAIN = {"prompt": [0], "next_token": [1, -1], "next_sibling": [-1, -1], "draft_tokens": [0, 1]}
TOP_K, TOP_P = {"kind": "top_k", "k": 3}, {"kind": "top_p", "p": 0.7}
PENALTY = {"kind": "repetition_penalty", "penalty": 2}
BAN = {"kind": "bad_words", "sequences": [[0, 1]]}
ROWS = {"op": "process", "logits": [[2, 3, 1, 0, -1], [0, 4, 2, 3, 1]], "histories": [[0], [1, 2]]}
GENERATE = {"op": "generate", "model": SEEDED, "prompts": [[0], [1, 2]], "eos": [5], "max_new_tokens": 4}
REQUESTS = {
    "rows": ROWS | {"processors": [PENALTY, BAN, TOP_K, TOP_P]},
    "ban first": ROWS | {"processors": [BAN, PENALTY, TOP_K, TOP_P]},
    "top-p first": ROWS | {"processors": [TOP_P, TOP_K]},
    "greedy": GENERATE,
    "drafted": GENERATE | {"draft": {"model": SEEDED, "length": 4}},
    "sampled": GENERATE | {"random": {"seed": 1}, "count": 2, "processors": [PENALTY], "logprobs": 2},
    "prompt in the padding": GENERATE | {"prompts": [[6]]},
    "bias in the padding": GENERATE | {"processors": [{"kind": "logit_bias", "bias": [[6, 1]]}]},
    # The target's own distribution as the drafter's: every draft is accepted, at any temperature.
    "verified": {
        "op": "verify",
        "model": UNIFORM | {"default": [0, -1, "-inf", "-inf"]},
        "trees": [CHAIN | {"draft_probs": [[0.880797, 0.119203, 0, 0]]}],
        "processors": [{"kind": "temperature", "value": 0.5}],
        "random": {"seed": 1},
        "count": 8,
    },
}


def replies_with(**environment):
    # In a process of its own, as the adapter patches torch and Triton.
    lines = "".join(json.dumps({"id": name} | request) + "\n" for name, request in REQUESTS.items())
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)} | environment
    command = [sys.executable, "-m", "logitmus.adapters.vllm"]
    done = subprocess.run(
        command, input=lines, env=environment, text=True, stdout=subprocess.PIPE, check=True
    )
    return {reply.pop("id"): reply for reply in map(json.loads, done.stdout.splitlines())}


@pytest.fixture(scope="module")
def replies():
    return replies_with()


def test_replayed_paths_give_what_the_plain_interpreter_gives(replies):
    assert replies == replies_with(LOGITMUS_NO_REPLAY="1")


def test_a_chain_is_reordered_only_where_that_changes_nothing(replies):
    assert replies["ban first"]["result"] == replies["rows"]["result"]
    assert "top_k before top_p" in replies["top-p first"]["unsupported"]["message"]


def test_a_drafter_changes_no_token(replies):
    assert replies["drafted"]["result"] == replies["greedy"]["result"]


def test_the_padding_of_the_vocabulary_is_no_token(replies):
    assert "rejected" in replies["prompt in the padding"]
    assert "rejected" in replies["bias in the padding"]


def test_the_temperature_is_not_applied_to_draft_probabilities_twice(replies):
    [outputs] = replies["verified"]["result"]["outputs"]
    assert [output["tokens"][0] for output in outputs] == [1] * 8
