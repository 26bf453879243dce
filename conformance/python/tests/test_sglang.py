"""The parts of SGLang's adapter that stand in for something. None of these tests starts the engine."""

import importlib
import importlib.util
import os

import pytest

from logitmus import Refused, Unsupported

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("sglang"), reason="SGLang is not installed")


@pytest.fixture(scope="module")
def part():
    """Imports a module of the adapter, with Triton's kernels interpreted."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_INTERPRET", "1")
        yield lambda name: importlib.import_module(f"logitmus.adapters.sglang.{name}")


def test_the_noise_is_that_of_sglangs_kernel(part):
    import torch

    on_cpu = part("on_cpu")
    seeds = torch.tensor([0, 7, -1, -(2**63), 0x9E3779B97F4A7C15 - 2**64]).to(torch.uint64)
    positions, columns = torch.tensor([0, 1, 2, 4097, 2**31]), torch.tensor([0, 1, 2, 65536, 151935])
    expected = torch.empty((5, 5), dtype=torch.uint32)
    on_cpu.murmur_hash.murmur_hash32_kernel[5, 1](seeds, positions, columns, expected, 5, 5, BLOCK_SIZE=8)
    assert on_cpu.murmur_hash32(seeds, positions, columns).tolist() == expected.tolist()


def test_the_tokenizer_keeps_tokens_with_the_same_bytes_or_none(part):
    request = {"vocabulary": ["61", "61", "", "c3", "a9", "61"], "text": {"special": [5]}}
    tokenizer = part("tokenizer").new_tokenizer(request, 6)
    assert tokenizer.decode([0, 1, 2, 3, 4, 5]) == "aaéa"
    assert tokenizer.decode([0, 1, 2, 3, 4, 5], skip_special_tokens=True) == "aaé"


def test_the_tokenizer_spells_any_text_in_the_fewest_tokens(part):
    tokenizer = part("tokenizer").new_tokenizer({"vocabulary": ["61", "62", "6162"], "text": {}}, 3)
    assert tokenizer.encode("ab") == [2]
    assert len(tokenizer.encode("abxy")) == 3


def test_a_chain_is_declined_only_where_its_order_matters(part):
    def parameters(*chain):
        return part("parameters").rows_of({"processors": list(chain), "random": {"seed": 1}}, 1)[0].parameters

    cool, top_k = {"kind": "temperature", "value": 0.5}, {"kind": "top_k", "k": 2}
    assert parameters(top_k, cool) == parameters(cool, top_k)
    with pytest.raises(Unsupported, match="temperature before top_p"):
        parameters({"kind": "top_p", "p": 0.5}, cool)


def process_id(_engine, request):
    if "raises" in request:
        raise request["raises"](*request["arguments"])
    return {"id": os.getpid()}


def test_a_worker_starts_again_after_a_crash_and_after_nothing_else(part):
    module = part("worker")
    worker = module.Worker(dict)
    try:
        first = worker.call(process_id, {})
        for kind, arguments in [(Refused, ["no"]), (Unsupported, ["field", "no"]), (IndexError, ["no"])]:
            with pytest.raises(kind, match="no"):
                worker.call(process_id, {"raises": kind, "arguments": arguments})
        assert worker.call(process_id, {}) == first
        with pytest.raises(module.Crash):
            worker.call(process_id, {"raises": module.Crash, "arguments": ["dead"]})
        assert worker.call(process_id, {}) != first
    finally:
        worker.close()
