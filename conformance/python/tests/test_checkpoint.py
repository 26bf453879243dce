"""Exports, as stock transformers reads them. They need the binary that LOGITMUS_BIN names."""

import itertools
import json
import os
import subprocess

import numpy as np
import pytest

from logitmus import Script, Unsupported, exported

BINARY = os.environ.get("LOGITMUS_BIN")
pytestmark = pytest.mark.skipif(BINARY is None, reason="LOGITMUS_BIN is not set")

SEEDED = {"model": {"vocab_size": 5, "default": {"seed": 3}}, "prompts": [[1]], "max_new_tokens": 4}


def logitmus(*words):
    return subprocess.run([BINARY, *words], capture_output=True, text=True, check=False)


def assert_gives_the_script(folder, model, histories, **config):
    transformers = pytest.importorskip("transformers")
    torch = pytest.importorskip("torch")
    network, loading = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **config
    )
    assert not any(loading.values())
    tokenizer, script = transformers.AutoTokenizer.from_pretrained(folder), Script(model)
    assert len(tokenizer) == script.vocab_size
    for history in histories:
        assert tokenizer.encode(" ".join(tokenizer.convert_ids_to_tokens(history))) == history
        with torch.no_grad():
            cache = network(torch.tensor([history[:-1]])).past_key_values if history[1:] else None
            logits = network(torch.tensor([history[-1:]]), cache=cache).logits[0, -1]
        np.testing.assert_allclose(logits, script.logits(history), rtol=0, atol=2e-5)


@pytest.mark.parametrize("name", ["both-from-first", "with-early-eos", "swap-at-step-70"])
def test_transformers_reads_a_case_through_its_cache(name, tmp_path):
    case = f"beam/parent-switch/{name}"
    assert logitmus("export-model", case, "--out", tmp_path).returncode == 0
    model = json.loads(logitmus("explain", case, "--request").stdout)["model"]
    listed = [row["history"] for row in model["rows"]]
    assert_gives_the_script(tmp_path, model, listed + [[0, *history[1:]] for history in listed])


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_new", "gelu_fast", "quick_gelu"])
def test_a_small_seeded_model_is_exported_whole_for_any_activation(activation):
    histories = [[1, *rest] for length in range(4) for rest in itertools.product(range(5), repeat=length)]
    with exported("generate", SEEDED) as folder:
        assert_gives_the_script(folder, SEEDED["model"], histories, activation_function=activation)
    assert not folder.exists()


def test_the_draft_model_is_exported_as_far_as_a_draft_can_run():
    drafter = {"vocab_size": 5, "rows": [{"history": [1, 2, 3, 4, 0, 1], "logits": [0, 0, 7, 0, 0]}]}
    with exported("generate", SEEDED | {"draft": {"model": drafter, "length": 3}}, draft=True) as folder:
        assert_gives_the_script(folder, drafter, [[1], [1, 2, 3, 4, 0, 1]])


def test_the_tokenizer_decodes_each_token_to_its_bytes_in_the_request():
    transformers = pytest.importorskip("transformers")
    request = SEEDED | {"vocabulary": ["2061", "c3", "a90a", "", "2061"], "pad": 0}
    with exported("generate", request) as folder:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert len(tokenizer) == 5
    assert tokenizer.decode([0, 1, 3, 2, 4], skip_special_tokens=True) == " a\xe9\n a"


def test_a_declined_model_is_unsupported():
    banning = SEEDED | {"model": {"vocab_size": 2, "default": [0, "-inf"]}}
    with pytest.raises(Unsupported, match=r"model\.default.*-inf"), exported("generate", banning):
        pass


def test_a_mistake_is_not_a_declined_model(tmp_path):
    with pytest.raises(RuntimeError, match="status 2"), exported("no_such_op", SEEDED):
        pass
    assert logitmus("export-model", "beam/no-such-case", "--out", tmp_path).returncode == 2
    (tmp_path / "config.json").write_text("mine")
    assert logitmus("export-model", "beam/parent-switch/swap", "--out", tmp_path).returncode == 2
    assert (tmp_path / "config.json").read_text() == "mine"
