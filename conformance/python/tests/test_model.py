import json
import math
from pathlib import Path

import numpy as np
import pytest

from logitmus import Automaton, Script, Unsupported
from logitmus.model import history_hash

# From common/src/model.rs: the hash, the logits of tokens 0, 1 and 70,000, and the sum of all 70,001.
SEEDED = [
    (0, [], 0x00000000, [24.0, 0.8515625, 0.5546875], 104760.453125),
    (7, [1], 0x52AE4CB4, [0.5390625, 4.65625, 1.9296875], 104727.6640625),
    (7, [100, 200, 300], 0x636C75F3, [0.984375, 0.13671875, 0.5390625], 104620.51171875),
    (4294967295, [70000, 0], 0x2B36D049, [2.171875, 3.046875, 1.0078125], 104795.2890625),
]


@pytest.mark.parametrize(("seed", "history", "state", "values", "total"), SEEDED)
def test_seeded_rows_equal_the_oracles(seed, history, state, values, total):
    row = Script({"vocab_size": 70_001, "default": {"seed": seed}}).logits(history)
    assert history_hash(seed, history) == state
    assert row.dtype == np.float32
    assert row[[0, 1, 70_000]].tolist() == values
    assert row.sum(dtype=np.float64) == total


def test_prompted_rows_equal_the_frozen_vectors():
    frozen = json.loads((Path(__file__).parents[2] / "tests/frozen/test-model/1.json").read_text())
    assert frozen["vectors"]
    for vector in frozen["vectors"]:
        script = Script({"vocab_size": 450, "default": {"prompted": 1, "role": vector["role"]}})
        row = script.logits(np.array(vector["history"], np.int32))
        assert row.dtype == np.float32
        assert row.tolist() == [*vector["logits"], -64, -64]


def test_a_history_may_be_an_array():
    script = Script({"vocab_size": 9, "default": {"seed": 2**32 - 1}})
    assert script.logits(np.array([3, 8], np.int32)).tolist() == script.logits([3, 8]).tolist()


def test_a_row_belongs_to_its_whole_history_alone():
    rows = [{"history": [1, 2], "logits": [1, "-inf", 0.5]}]
    script = Script({"vocab_size": 3, "rows": rows, "default": {"fill": "-inf", "set": [[2, 5]]}})
    assert script.logits([1, 2]).tolist() == [1, -math.inf, 0.5]
    for other in ([2], [1], [0, 1, 2]):
        assert script.logits(other).tolist() == [-math.inf, -math.inf, 5]


def test_the_default_row_is_zeros():
    assert Script({"vocab_size": 2}).logits([0]).tolist() == [0, 0]


@pytest.mark.parametrize(
    "model",
    [
        {"default": [0]},
        {"default": {"prompted": 1}},
        {"default": {"prompted": 2}, "vocab_size": 448},
        {"default": {"prompted": 1, "role": "critic"}, "vocab_size": 448},
        {"default": {"fill": 0, "set": [[2, 1]]}},
        {"default": {"fill": 0, "set": [[1, 1], [1, 2]]}},
        {"rows": [{"history": [1], "logits": [0, 0]}] * 2},
    ],
)
def test_a_malformed_table_is_not_refused_on_the_engines_behalf(model):
    with pytest.raises(Unsupported):
        Script({"vocab_size": 2} | model)


def test_a_trie_accepts_its_members_and_no_other_prefix():
    trie = Automaton({"kind": "trie", "sequences": [[2], [4, 2, 4], [4], [2]]})
    prefixes = [[], [2], [4], [4, 2], [4, 2, 4]]
    assert [trie.state_after(prefix) in trie.accepting for prefix in prefixes] == [
        False,
        True,
        True,
        False,
        True,
    ]
    assert [list(trie.edges[trie.state_after(prefix)]) for prefix in prefixes] == [[2, 4], [], [2], [4], []]
    assert trie.state_after([4, 4]) is None


def test_an_automaton_has_a_row_for_a_dead_end():
    automaton = Automaton(
        {"kind": "automaton", "start": 5, "accepting": [5], "edges": [[5, 1, 5], [5, 2, 9]]}
    )
    assert automaton.state_after([1, 1, 2]) == 9
    assert automaton.edges == {5: {1: 5, 2: 9}, 9: {}}


def test_a_nondeterministic_automaton_is_not_repaired():
    with pytest.raises(Unsupported, match="two edges for token 1"):
        Automaton({"kind": "automaton", "start": 0, "accepting": [], "edges": [[0, 1, 0], [0, 1, 1]]})
