"""The CUDA path, on the emulator: streams, graphs and the capsules that we lend."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from arrays import CUDA, Lent, Place, captured, counters, open_capsule

from logitmus import BeamStepper, Constraint, Matchers, TreeMasker, Vocabulary

SETTINGS = {"vocab_size": 9, "beam_width": 3, "max_new_tokens": 4, "eos": 0}


@pytest.fixture
def place():
    return Place("emulator")


@pytest.mark.parametrize("given", ["handle", "object", "current"])
def test_a_captured_step_replays_as_the_search_on_the_cpu(place, monkeypatch, given):
    stream = {"handle": place.stream, "object": SimpleNamespace(cuda_stream=place.stream), "current": None}[
        given
    ]
    if given == "current":
        current = {0: SimpleNamespace(cuda_stream=place.stream)}
        torch_cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=current.get)
        monkeypatch.setitem(sys.modules, "torch.cuda", torch_cuda)
    device, host = (BeamStepper([[1]], device=name, **SETTINGS) for name in ["emulator", "cpu"])
    logits, before = place.array(np.zeros((3, 9)), np.float32), counters()
    with captured(place.stream) as replay:
        device.step(logits, stream=stream)
    # On any other stream the kernels would have run by now.
    assert (counters() - before).tolist() == [0, 0, 0]
    assert logits.streams == [place.stream]
    rng = np.random.default_rng(1)
    while not host.is_done():
        logits.values[...] = rng.normal(size=(3, 9))
        replay()
        host.step(logits.values)
        assert device.sums.tolist() == host.sums.tolist()
    assert device.results(stream=stream) == host.results()
    assert device.steps.tolist() == host.steps.tolist() != [0]
    device.reset(stream=stream)
    assert (device.steps.tolist(), device.cache_indirection.shape) == ([0], (3, 4))


def test_a_graph_holds_matchers_and_trees(place):
    constraint, stream = Constraint.trie([[1, 2, 3]], Vocabulary(9, 0)), place.stream
    roots, masker = (
        Matchers(constraint, 1, device="emulator"),
        TreeMasker(constraint, 1, 2, device="emulator"),
    )
    token, masks = place.array([1], np.int64), place.array([[7], [7]], np.int32)
    tree = [place.array(values, np.int64) for values in ([1, -1], [-1, -1], [0, 2])]
    with captured(stream) as replay:
        roots.accept(token, stream=stream)
        masker.write_masks(roots, *tree, masks, stream=stream)
    assert masks.values.tolist() == [[7], [7]]
    replay()
    assert (masks.values.tolist(), masker.statuses.tolist()) == ([[0b100], [0b1000]], [[0, 0]])
    token.values[0] = 2
    replay()
    assert (masks.values.tolist(), masker.statuses.tolist()) == ([[0b1000], [0]], [[0, 1]])


def test_a_graph_holds_a_reset_which_lets_a_collection_free_the_stacks(place):
    brackets = Constraint.grammar('root ::= "(" root? ")"', Vocabulary([b"", b"(", b")"], 0))
    batch = Matchers(brackets, 2, max_rollback=4, device="emulator")
    batch.accept(place.array([[1] * 3] * 2, np.int64))
    shallow = brackets.collect_states("emulator")
    batch.accept(place.array([[-1] * 40, [1] * 40], np.int64))
    with captured(place.stream) as replay:
        batch.reset(1, stream=place.stream)
    assert brackets.collect_states("emulator") > shallow
    replay()
    assert brackets.collect_states("emulator") == shallow


def test_an_output_is_a_cuda_capsule_of_the_steppers_own_memory(place):
    stepper = BeamStepper([[1]], device="emulator", **SETTINGS)
    capsule, logits = stepper.tokens.__dlpack__(), place.array([range(9)] * 3, np.float32)
    stepper.step(logits)
    assert logits.streams == [1]
    with pytest.raises(TypeError, match="NumPy cannot read cuda:0"):
        np.asarray(stepper.tokens)
    del stepper
    tensor = open_capsule(capsule, b"dltensor").contents
    assert (list(tensor.device), tensor.code, tensor.bits, tensor.shape[0]) == ([CUDA, 0], 0, 32, 3)
    assert list((ctypes.c_int32 * 3).from_address(tensor.data)) == [8, 7, 6]


def test_arrays_and_streams_of_another_device_are_refused(place):
    stepper, logits = (
        BeamStepper([[1]], device="emulator", **SETTINGS),
        place.put(np.zeros((3, 9), np.float32)),
    )
    for given, where in [
        (logits, "cpu"),
        (Lent(logits, (CUDA, 1)), "cuda:1"),
        (Lent(logits, (10, 0)), ".* type 10"),
    ]:
        with pytest.raises(ValueError, match=f"logits: it is on {where}, but must be on cuda:0"):
            stepper.step(given)
    with pytest.raises(ValueError, match="logits: it is on cuda:0, but must be on cpu"):
        BeamStepper([[1]], **SETTINGS).step(Lent(logits))
    for stream in [-1, 7, "default"]:
        with pytest.raises(ValueError, match=r"stream: .* is no CUDA stream"):
            stepper.step(Lent(logits), stream=stream)


def test_a_collection_frees_only_what_no_search_or_matcher_needs():
    place, vocabulary = Place("emulator"), Vocabulary([b"", b"(", b")"], 0)
    brackets = Constraint.grammar('root ::= "(" root? ")"', vocabulary)
    shallow, deep = (Matchers(brackets, 1, device="emulator") for _ in range(2))
    shallow.accept(place.array([[1] * 3], np.int64))
    deep.accept(place.array([[1] * 40], np.int64))
    needed_by_both = brackets.collect_states("emulator")
    del deep
    assert 0 < brackets.collect_states("emulator") < needed_by_both
    shallow.accept(place.array([[2, 2, 2, 0]], np.int64))
    assert shallow.moved.tolist() == [4]
    del shallow

    settings = {"vocab_size": 3, "beam_width": 2, "max_new_tokens": 10, "constraint": brackets}
    ours, plain = BeamStepper([[1]], device="emulator", **settings), BeamStepper([[1]], **settings)
    for step in range(10):
        logits = np.array([[0, 4, 1] if step < 4 else [5, 0, 4]] * 2, np.float32)
        ours.step(place.array(logits, np.float32))
        plain.step(logits)
        brackets.collect_states("emulator")
    assert ours.results() == plain.results() != [[]]
    assert brackets.collect_states("cpu") == 0
