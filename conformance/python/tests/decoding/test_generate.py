"""`custom_generate=logitmus.beam_search` beside plain `generate`, on tiny random models."""

import functools
import math

import pytest

import logitmus
from logitmus import Constraint, Vocabulary

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
SIZE, PAD = 12, 1
BATCH = {
    "input_ids": torch.tensor([[PAD, PAD, 4, 5], [6, 7, 8, 9]]),
    "attention_mask": torch.tensor([[0, 0, 1, 1], [1, 1, 1, 1]]),
}
SETTINGS = {
    "num_beams": 3,
    "num_return_sequences": 2,
    "max_new_tokens": 6,
    "eos_token_id": 2,
    "pad_token_id": PAD,
    "return_dict_in_generate": True,
    "output_scores": True,
}
MEMBERS = [[first, second] + [5] * (first % 2) for first in range(3, 9) for second in range(3, 7)]


@functools.cache
def tiny(kind="llama", dtype=torch.float32):
    torch.manual_seed(0)
    if kind == "t5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(
            vocab_size=SIZE, decoder_start_token_id=0, attn_implementation="eager", **sizes
        )
        return transformers.T5ForConditionalGeneration(config).eval()
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": SIZE, "num_key_value_heads": 2, "initializer_range": 0.4}
    if kind == "mistral":
        return transformers.MistralForCausalLM(transformers.MistralConfig(sliding_window=3, **sizes)).eval()
    config = transformers.LlamaConfig(**sizes)
    return transformers.LlamaForCausalLM(config).to(dtype).eval()


def plain(model=None, **settings):
    return (model or tiny()).generate(**BATCH | SETTINGS | settings)


def ours(model=None, **settings):
    return plain(model, custom_generate=logitmus.beam_search, **settings)


def assert_same(found, expected):
    # The rows of a prompt whose search has ended mean nothing, so only those that a sequence used count.
    for step, rows in enumerate(found.beam_indices.T):
        torch.testing.assert_close(
            found.scores[step][rows[rows >= 0]], expected.scores[step][rows[rows >= 0]]
        )
    for name in expected.keys() - {"cache", "scores"}:
        torch.testing.assert_close(found[name], expected[name], msg=lambda why, name=name: f"{name}: {why}")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"num_beams": 1, "num_return_sequences": 1, "repetition_penalty": 1.5},
        {"eos_token_id": [9, 2, 5], "length_penalty": 0.0},
        {"eos_token_id": [3, 7], "early_stopping": True, "min_new_tokens": 2},
        {"eos_token_id": [3, 7], "early_stopping": "never", "min_length": 7},
        {"eos_token_id": [3, 7], "early_stopping": None},
        {"max_new_tokens": None, "max_length": 7, "use_cache": False},
        {"cache_implementation": "static"},
        {"prefill_chunk_size": 3},
        {"repetition_penalty": 1.7, "no_repeat_ngram_size": 2, "suppress_tokens": [PAD, 3]},
        {"bad_words_ids": [[5, 4], [6]], "sequence_bias": {(7,): 1.5, (8,): -math.inf, (7, 7): -math.inf}},
        {"logits_processor": [transformers.TemperatureLogitsWarper(0.5)]},
        {"output_logits": True, "output_hidden_states": True},
        {"input_ids": None, "inputs_embeds": torch.linspace(-40, 40, 128).sin().view(2, 4, 16)},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_it_returns_what_generate_does(settings):
    assert_same(ours(**settings), plain(**settings))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_precisions(dtype):
    assert_same(ours(tiny(dtype=dtype)), plain(tiny(dtype=dtype)))


def test_an_encoder_and_a_decoder():
    settings = {"output_attentions": True, "output_hidden_states": True, "repetition_penalty": 3.0}
    found, expected = ours(tiny("t5"), **settings), plain(tiny("t5"), **settings)
    assert type(found) is type(expected)
    assert_same(found, expected)


def test_the_model_reads_each_prompt_once():
    shapes = []
    with tiny().model.embed_tokens.register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape)):
        ours(max_new_tokens=2)
    assert shapes == [(2, 4), (6, 1)]


def test_a_sliding_window():
    assert_same(ours(tiny("mistral")), plain(tiny("mistral")))


def test_without_a_dict_it_returns_the_sequences():
    assert torch.equal(ours(return_dict_in_generate=False, output_scores=False), plain().sequences)


def test_a_constraint_does_what_a_callback_does():
    def allowed(_, row):
        done = row[4:].tolist()
        return [[*member, 2][len(done)] for member in MEMBERS if member[: len(done)] == done] or [2]

    found = ours(constraint=Constraint.trie(MEMBERS, Vocabulary(SIZE, 2)))
    expected = plain(prefix_allowed_tokens_fn=allowed)
    for name in ["sequences", "sequences_scores"]:
        torch.testing.assert_close(found[name], expected[name])
    torch.testing.assert_close(found.scores[:3], expected.scores[:3])
    assert_scores_add_up(found)


def assert_scores_add_up(result):
    steps = tiny().compute_transition_scores(result.sequences, result.scores, result.beam_indices)
    torch.testing.assert_close(steps.sum(1) / (result.beam_indices >= 0).sum(1), result.sequences_scores)


def test_a_constraint_wins_over_a_ban_in_the_scores_too():
    result = ours(constraint=Constraint.trie([[3], [4]], Vocabulary(SIZE, 2)), min_new_tokens=3)
    assert sorted(result.sequences[:2, 4:].tolist()) == [[3, 2], [4, 2]]
    assert_scores_add_up(result)


def test_a_missing_sequence_is_padding_even_if_the_pad_id_is_0():
    result = ours(constraint=Constraint.trie([[3]], Vocabulary(SIZE, 2)), pad_token_id=0)
    assert result.sequences[:, 4:].tolist() == [[3, 2], [0, 0]] * 2
    assert result.sequences_scores.isneginf().tolist() == [False, True] * 2
    assert result.beam_indices.tolist() == [[0, 0], [-1, -1], [3, 3], [-1, -1]]


def test_padding_is_no_history_and_eos_can_be_a_bad_word():
    result = ours(no_repeat_ngram_size=1, bad_words_ids=[[2], [3]], sequence_bias={(PAD,): 50.0, (2,): 50.0})
    assert PAD in result.sequences[0, 4:]
    assert 2 not in result.sequences
    assert_scores_add_up(result)


def test_stop_strings_need_a_vocabulary():
    vocabulary = Vocabulary([bytes([ord("a") + token]) for token in range(SIZE)], 2)
    settings = {"stop_strings": "dd", "sequence_bias": {(3,): 50.0}, "length_penalty": 2.0}
    result = ours(vocabulary=vocabulary, num_beams=1, num_return_sequences=1, **settings)
    assert result.sequences[:, 4:].tolist() == [[3, 3]] * 2
    with pytest.raises(logitmus.DecodingError, match=r"^stop_strings: pass vocabulary="):
        ours(**settings)


class Subclass(transformers.TemperatureLogitsWarper):
    pass


class Streamer:
    def put(self, tokens):
        pass


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("do_sample", True),
        ("num_beam_groups", 3),
        ("prompt_lookup_num_tokens", 2),
        ("forced_eos_token_id", 2),
        ("renormalize_logits", True),
        ("begin_suppress_tokens", [3]),
        ("sequence_bias", {(3, 4): 1.0}),
        ("max_time", 9.0),
        ("prefix_allowed_tokens_fn", lambda *_: [3]),
        ("logits_processor", [Subclass(2.0)]),
        ("logits_processor", [lambda _, scores: scores]),
        ("stopping_criteria", [transformers.MaxLengthCriteria(5)]),
        ("stopping_criteria", [transformers.EosTokenCriteria(7)]),
        ("streamer", Streamer()),
        ("assistant_model", "a model"),
        ("synced_gpus", True),
    ],
)
def test_what_is_not_handled_is_refused_by_name(name, value):
    with pytest.raises(NotImplementedError, match=f"^{name}: "):
        ours(**{name: value})


def test_so_are_the_uses_of_a_prompt_that_are_not_handled():
    with pytest.raises(NotImplementedError, match=r"^prompt_ignore_length: "):
        ours(logits_processor=[transformers.RepetitionPenaltyLogitsProcessor(2.0, prompt_ignore_length=1)])
    with pytest.raises(NotImplementedError, match=r"^inputs_embeds: "):
        ours(input_ids=None, inputs_embeds=torch.zeros(2, 4, 16), stop_sequences=[[0, 3]])
