"""The adapter for ExecuTorch, and the bugs of its runner that no case can show."""

import importlib
import json

import pytest

from logitmus import Script

pytest.importorskip("executorch")
operations, runner, tokenizer = (
    importlib.import_module(f"logitmus.adapters.executorch.{name}")
    for name in ("operations", "runner", "tokenizer")
)


def ask(op, request, dtype="f32"):
    return json.loads(operations.adapter_for(dtype).answer(json.dumps({"id": "1", "op": op} | request)))


def sampled_by_the_runner(row, length, count):
    request = {"prompts": [[0]], "eos": [], "max_new_tokens": length, "count": count}
    script = Script({"vocab_size": len(row), "default": row})
    sequences = runner.run(request, script, tokenizer.of_names(len(row)), temperature=1.0)
    return [tokenizer.tokens_named("".join(pieces)) for pieces, _ in sequences]


def test_the_model_sees_each_whole_history():
    model = {"vocab_size": 50, "default": {"seed": 3}}
    prompts = [[7, 0, 49], [1]]
    reply = ask("generate", {"model": model, "prompts": prompts, "max_new_tokens": 5})
    for prompt, [output] in zip(prompts, reply["result"]["outputs"], strict=True):
        history = list(prompt)
        for _ in range(5):
            history.append(int(Script(model).logits(history).argmax()))
        assert prompt + output["tokens"] == history


def test_a_failure_of_the_script_is_an_error_and_no_output():
    model = {"vocab_size": 2, "default": {"fill": "none"}}
    assert "error" in ask("generate", {"model": model, "prompts": [[0]], "max_new_tokens": 2})


def test_a_seed_makes_the_draw_that_it_stands_for():
    draws = [0, 1 / 4096 - 2**-24, 1 / 4096, 0.5, 1 - 2**-53]
    reply = ask("sample", {"logits": [[0] * 4096], "random": {"draws": [draws]}, "count": len(draws)})
    assert reply["result"]["tokens"] == [[0, 0, 1, 2048, 4095]]


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_top_k_reaches_its_field(dtype):
    request = {"logits": [[0, 1, 0.5, 1]], "random": {"seed": 1}, "count": 50}
    reply = ask("sample", request | {"processors": [{"kind": "top_k", "k": 2}]}, dtype)
    assert set(reply["result"]["tokens"][0]) == {1, 3}


def test_the_runner_does_not_sample_its_first_token():
    row = [0.25 if token == 77 else 0 for token in range(100)]
    firsts, seconds = zip(*sampled_by_the_runner(row, length=2, count=20), strict=True)
    assert set(firsts) == {77}
    assert len(set(seconds)) > 1


def test_the_runner_applies_a_top_p_that_was_not_asked_for():
    # Token 0 has a probability of 0.047.
    assert sampled_by_the_runner([0, 3], length=1000, count=1) == [[1] * 1000]
