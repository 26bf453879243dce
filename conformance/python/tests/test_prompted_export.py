"""The exported test model, as stock transformers reads it. They need the binary that LOGITMUS_BIN names."""

import json
import os
import subprocess

import numpy as np
import pytest

from logitmus import Script

BINARY = os.environ.get("LOGITMUS_BIN")
pytestmark = pytest.mark.skipif(BINARY is None, reason="LOGITMUS_BIN is not set")
transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

VOCAB_SIZE, WINDOW, CONTEXT = 448, 200, 8192
KEYS, BLANK, CUES = range(288, 292), 292, range(293, 421)


def logitmus(*words):
    return subprocess.run([BINARY, *words], capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("test-model")
    logitmus("export-model", "--prompted", "--out", folder)
    return folder


def load(folder, **options):
    network, loading = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not any(loading.values())
    return network


def any_history(seed, length, vocab_size=VOCAB_SIZE):
    """Tokens of every kind but keys. Its second half has so few that tracks often name the same."""
    random = np.random.default_rng(seed)
    tokens = random.choice([token for token in range(vocab_size) if token not in KEYS], length)
    tokens[length // 2 :] = random.choice([*b"1ab", *CUES[:2]], length - length // 2)
    return tokens.tolist()


def assert_follows_the_closed_form(network, role, history, rows):
    """At the last `rows` positions: all at once, but the very last through the KV cache."""
    script = Script({"vocab_size": network.config.vocab_size, "default": {"prompted": 1, "role": role}})
    with torch.no_grad():
        before = network(torch.tensor([history[:-1]]), logits_to_keep=rows - 1)
        last = network(torch.tensor([history[-1:]]), cache=before.past_key_values)
    logits = torch.cat([before.logits[0], last.logits[0]]).float()
    expected = [script.logits(history[:end]) for end in range(len(history) - rows + 1, len(history) + 1)]
    np.testing.assert_allclose(logits, expected, rtol=0, atol=2e-5 if network.dtype == torch.float32 else 0)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("role", "below"), [("target", "."), ("draft", "draft")])
def test_the_weights_follow_the_closed_form(folder, role, below, dtype, attention):
    network = load(folder / below, dtype=dtype, attn_implementation=attention)
    history = any_history(1, 440)
    history[210], history[230], history[250], history[270] = KEYS[1], KEYS[0], KEYS[3], KEYS[2]
    assert_follows_the_closed_form(network, role, history, len(history) - WINDOW + 1)


def test_they_do_so_at_the_end_of_the_context(folder):
    # The weakest key is as far back as can be. The next is then the weakest against it.
    history = [KEYS[0], *any_history(2, CONTEXT - 1)]
    assert_follows_the_closed_form(load(folder), "target", history, 50)
    history[0], history[CONTEXT // 2] = KEYS[1], KEYS[0]
    assert_follows_the_closed_form(load(folder), "target", history, 50)


def test_a_padded_export_in_bf16_loads_as_such(tmp_path):
    logitmus("export-model", "--prompted", "--vocab-size=1001", "--dtype=bf16", "--out", tmp_path)
    network = load(tmp_path, dtype="auto")
    assert network.dtype == torch.bfloat16
    assert len(transformers.AutoTokenizer.from_pretrained(tmp_path)) == network.config.vocab_size == 1001
    assert_follows_the_closed_form(network, "target", any_history(3, 240, 1001), 40)


def test_a_prompt_survives_text_and_the_chat_template(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = [*b" Say, it's\n", 256, *KEYS, *range(280, 288), BLANK, *CUES, BLANK, *reversed(CUES), BLANK]
    text = tokenizer.decode(prompt)
    assert text.startswith(" Say, it's\nab<key1><key2><key3><key4><think>")
    assert tokenizer.encode(text) == prompt
    messages = [{"role": "user", "content": text}]
    assert tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False) == text


@pytest.mark.parametrize(
    ("case", "text"), [("first-eos", " the X😀é"), ("second-eos", "x€"), ("separator", "a .")]
)
def test_it_says_its_script_with_no_settings_given(folder, case, text):
    request = json.loads(logitmus("explain", f"stop/test-model/{case}", "--request"))
    output = load(folder).generate(torch.tensor(request["prompts"]), max_new_tokens=20)[0, WINDOW:]
    assert transformers.AutoTokenizer.from_pretrained(folder).decode(output, skip_special_tokens=True) == text
