"""What a caller may get wrong, and how long our arrays live."""

import gc
import json
import pickle
import sys
import threading

import numpy as np
import pytest
from arrays import Place

from logitmus import BeamStepper, Constraint, DecodingError, Matcher, Matchers, TreeMasker, Vocabulary

IDS = Vocabulary(np.int64(4), 0)
TRIE = Constraint.trie([[1, 2]], IDS)
LOGITS = np.array([[0, 1, 3, 2]] * 2, np.float32)
CYCLE = []
CYCLE.append(CYCLE)


def stepper(prompts=((1,),), **settings):
    return BeamStepper(prompts, **{"vocab_size": 4, "beam_width": 2, "max_new_tokens": 3, **settings})


def read_only(array):
    return np.broadcast_to(array, array.shape)


@pytest.mark.parametrize(
    ("logits", "error", "message"),
    [
        (LOGITS.tolist(), TypeError, "a list is no array"),
        (LOGITS.astype("f8"), TypeError, "the dtype is float64, but must be float32 or float16 or bfloat16"),
        (LOGITS.astype("c8"), TypeError, "the dtype is of another kind"),
        (LOGITS.astype(">f4"), TypeError, ".*byte order"),
        (LOGITS[0], ValueError, r"the shape is \[4\], but must be \[2, 4\] or \[2, positions, 4\]"),
        (LOGITS[:, :3], ValueError, r"the shape is \[2, 3\]"),
        (np.zeros((2, 0, 4), "f4"), ValueError, r"the shape is \[2, 0, 4\]"),
        (LOGITS[::-1], ValueError, r"the strides are \[-4, 1\], but the rows must ascend"),
        (LOGITS[:, ::-1], ValueError, r"the strides are \[4, -1\], but the last must be 1"),
        (np.zeros((2, 2, 4), "f4")[:, ::-1], ValueError, ".* the positions must ascend"),
        (np.asfortranarray(LOGITS), ValueError, ".* the last must be 1"),
        (np.broadcast_to(LOGITS[0], (2, 4)), ValueError, ".* not overlap"),
        (np.zeros(33, "u1")[1:].view("f4").reshape(2, 4), ValueError, "the address .* not a multiple of 4"),
    ],
)
def test_bad_logits_take_no_step(logits, error, message):
    search = stepper()
    with pytest.raises(error, match=f"^logits: {message}"):
        search.step(logits)
    assert search.steps.tolist() == [0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: stepper(beam_width=-1), DecodingError, "beam_width: -1 is negative"),
        (lambda: stepper(beam_width=2**40), DecodingError, "beam_width: .* over the limit"),
        (lambda: stepper([1]), TypeError, r"prompts\[0\]: must be a list of token ids, not int"),
        (lambda: stepper([[1, -2]]), DecodingError, r"prompts\[0\]\[1\]: -2 is no token id"),
        (lambda: stepper([]), DecodingError, "prompts"),
        (lambda: stepper(length_penalti=1), DecodingError, "did you mean `length_penalty`"),
        (lambda: stepper(early_stopping="soon"), DecodingError, "early_stopping: .*heuristic"),
        (lambda: stepper(processors=[{"kind": "top_k", "k": 2}]), DecodingError, r"processors\[0\]"),
        (lambda: stepper(processors=CYCLE), DecodingError, "processors: the nesting"),
        (lambda: stepper(stop_strings=["a"]), DecodingError, "vocabulary"),
        (lambda: stepper(profile="transformer"), DecodingError, "profile: .* is not one of .*transformers"),
        (lambda: stepper(profile={"beam": {"scor": "sum"}}), DecodingError, r"profile\.beam"),
        (
            lambda: stepper(profile={"beam": {"finishing_ranks": "before_k_live"}}),
            NotImplementedError,
            "fast path",
        ),
        (lambda: stepper(constraint=TRIE, eos=[3]), DecodingError, "constraint: was compiled for"),
        (lambda: stepper(device="tpu"), DecodingError, "device: .* is not cpu, cuda or cuda:N"),
        (lambda: stepper(device="cuda:999"), RuntimeError, "."),
        (lambda: stepper(threads=0), DecodingError, "threads is 0"),
        (lambda: stepper().history(2), DecodingError, "row: is 2, but there are 2"),
        (lambda: Vocabulary([b"a"], 1), DecodingError, r"eos\[0\]"),
        (lambda: Vocabulary([b"a", b"b"], 0, size=1), DecodingError, "size: is 1, but token 1 has bytes"),
        (lambda: Vocabulary([b"a"], 0, size=2**50), DecodingError, "over the limit"),
        (lambda: Vocabulary(["a"], 0), TypeError, r"tokens\[0\]: must be bytes, not str"),
        (lambda: Vocabulary("missing.json", 0), OSError, r"missing\.json"),
        (lambda: Constraint.regex("a", IDS), DecodingError, "vocabulary"),
        (lambda: Constraint.regex("(", Vocabulary([b"a"], [])), DecodingError, "pattern"),
        (lambda: Constraint.json_schema("{", IDS), DecodingError, "schema: "),
        (lambda: Constraint.json_schema({"enum": {1}}, IDS), TypeError, "schema: must be .*, not set"),
        (lambda: Constraint.json_schema({"const": np.float32("inf")}, IDS), DecodingError, "schema: .*NaN"),
        (lambda: pickle.dumps(TRIE), TypeError, "cannot be pickled.*`map` a trie"),
        (lambda: Constraint.trie([[1, 0]], IDS), DecodingError, "token 0 is an EOS id"),
        (lambda: Constraint.trie(np.array([[1], [2**32]]), IDS), DecodingError, r"ids\[1\]\[0\]: 4294967296"),
        (lambda: Constraint.trie(np.zeros((2**40, 0), "i4"), IDS), DecodingError, "over the limit"),
        (lambda: Constraint.trie(LOGITS, IDS), TypeError, "ids: the dtype is float32"),
        (lambda: Matcher(TRIE).rollback(1), DecodingError, "cannot roll back 1 tokens of 0"),
        (lambda: Matcher(TRIE).accept([1.5]), TypeError, r"tokens\[0\]: must be an integer"),
        (
            lambda: Matcher(TRIE).write_mask(read_only(np.zeros(1, "i4"))),
            DecodingError,
            "mask: it is read-only",
        ),
        (lambda: Matcher(TRIE).write_mask(np.zeros(2, "i4")), DecodingError, r"mask: the shape is \[2\]"),
        (lambda: Matchers(TRIE, 2**50), DecodingError, "count: .* over the limit"),
        (lambda: Matchers(TRIE, 2).accept(np.zeros(3, "i8")), DecodingError, "tokens: the shape"),
        (lambda: Matchers(TRIE, 2).accept(np.zeros((2, 2), "i8")[:, :1]), DecodingError, "contiguous"),
        (lambda: Matchers(TRIE, 2).reset(-1), DecodingError, "indices: -1 is negative"),
        (lambda: Matchers(TRIE, 2).reset(np.array([False, True])), TypeError, "indices: .* not bool"),
        (lambda: Matchers(TRIE, 2).reset(None), TypeError, "indices: must be integers"),
        (lambda: TreeMasker(TRIE, 2**50, 2), DecodingError, "over the limit"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_settings_may_be_numpy_values_or_choices():
    banned = [{"kind": "logit_bias", "bias": [(np.int64(2), -np.inf)]}]
    search = stepper(
        np.array([[1]]), processors=banned, eos=np.array([3]), profile={"beam": {"score": "sum"}}
    )
    search.step(read_only(LOGITS))
    [[found]] = search.results()
    assert (found.tokens, found.finish, search.tokens.tolist()) == ([3], "eos", [1, 0])


def test_a_schema_may_hold_numpy_values():
    schema = {"type": "array", "items": {"enum": np.array([1, 2])}, "maxItems": np.int64(1)}
    matcher = Matcher(Constraint.json_schema(schema, Vocabulary([b"", b"[", b"2", b",", b"]", b"3"], 0)))
    assert [matcher.fork().accept(tokens) for tokens in ([1, 2, 4, 0], [1, 2, 3], [1, 5])] == [4, 2, 1]


def test_results_can_go_to_another_process():
    search = stepper(max_new_tokens=1)
    search.step(LOGITS)
    assert pickle.loads(pickle.dumps(search.results())) == search.results() != [[]]


def test_a_bad_logit_ends_only_its_prompt(place):
    search = stepper([[1], [1]], max_new_tokens=1, device=place.device)
    search.step(place.array([*LOGITS * np.nan, *LOGITS], np.float32))
    with pytest.raises(DecodingError, match=r"prompt 0 held NaN or \+inf at step 1"):
        search.results()
    failed, found = search.results(return_exceptions=True)
    assert (failed.code, [it.tokens for it in found]) == ("bad_logit", [[2], [3]])


def test_a_malformed_tree_costs_only_its_rows_and_roots_must_fit(place):
    masker, masks = TreeMasker(TRIE, 2, 1, device=place.device), place.put([[7], [7]], np.int32)
    arrays = [place.array(values, np.int64) for values in ([-1, 5], [-1, -1], [0, 0])]
    masker.write_masks(Matchers(TRIE, 2, device=place.device), *arrays, place.lend(masks))
    assert (masks.tolist(), masker.statuses.tolist()) == ([[0b10], [0]], [[0], [5]])
    with pytest.raises(DecodingError, match="tree 1: ") as raised:
        masker.check()
    assert raised.value.code == "invalid_tree"
    other, elsewhere = Constraint.trie([[1]], IDS), "emulator" if place.device == "cpu" else "cpu"
    for roots, message in [
        (Matchers(TRIE, 1, device=place.device), "there are 1, for 2 trees"),
        (Matchers(other, 2, device=place.device), "they follow another constraint"),
        (Matchers(TRIE, 2, device=elsewhere), "they must be matchers on"),
    ]:
        with pytest.raises(DecodingError, match=f"roots: {message}"):
            masker.write_masks(roots, *arrays, place.lend(masks))


def test_masks_may_lie_beside_the_trees_but_not_on_them(place):
    masker, roots = TreeMasker(TRIE, 1, 2, device=place.device), Matchers(TRIE, 1, device=place.device)
    memory = place.put([[1, -1], [-1, -1], [0, 1], [0, 0]], np.int64)
    arrays, words = [place.lend(row) for row in memory[:3]], memory.view(np.int32).reshape(-1, 1)
    with pytest.raises(DecodingError, match="masks: they overlap"):
        masker.write_masks(roots, *arrays, place.lend(words[11:13]))
    masker.write_masks(roots, *arrays, place.lend(words[12:14]))
    assert words[12:14].tolist() == [[0b10], [0b100]]


def test_a_batch_rolls_back_only_what_it_remembers(place):
    batch = Matchers(TRIE, 2, max_rollback=2, device=place.device)
    batch.accept(place.array([[1, 2, 0]] * 2, np.int64))
    for counts, moved in [([3, 2], [0, 2]), ([-1, 1], [0, 0])]:
        batch.rollback(place.array(counts, np.int32))
        assert batch.moved.tolist() == moved


def test_counts_may_be_int64_on_the_cpu_and_keep_their_high_bits():
    batch = Matchers(TRIE, 3, max_rollback=2)
    batch.accept(np.array([[1, 2]] * 3))
    batch.rollback(np.array([2, 2**32 + 1, -1], np.int64))
    assert batch.moved.tolist() == [2, 0, 0]
    with pytest.raises(TypeError, match="counts: the dtype is int64, but must be int32"):
        Matchers(TRIE, 1, device="emulator").rollback(Place("emulator").array([0], np.int64))


@pytest.mark.parametrize("max_rollback", [0, 2])
@pytest.mark.parametrize("indices", [np.int64(1), [2, 1], np.array([], np.int64)])
def test_a_reset_restarts_only_the_given_matchers(place, indices, max_rollback):
    batch = Matchers(TRIE, 3, max_rollback=max_rollback, device=place.device)
    masks, stream = place.put([[7]] * 3, np.int32), place.stream
    batch.accept(place.array([[1, -1, -1], [1, 2, 0], [1, -1, -1]], np.int64), stream=stream)
    with pytest.raises(DecodingError, match="there is no matcher 3 among 3"):
        batch.reset([0, 3], stream=stream)
    batch.reset(indices, stream=stream)
    is_new = np.isin(range(3), indices)
    batch.write_masks(place.lend(masks), stream=stream)
    assert masks[:, 0].tolist() == np.where(is_new, 0b10, [0b100, 0, 0b100]).tolist()
    batch.rollback(place.array([1] * 3, np.int32), stream=stream)
    assert batch.moved.tolist(stream=stream) == np.where(is_new, 0, max_rollback > 0).tolist()


def test_a_view_is_as_long_as_its_first_axis(place):
    assert len(stepper(device=place.device).tokens) == 2
    assert len(TreeMasker(TRIE, 3, 5, device=place.device).statuses) == 3


def test_an_output_follows_the_steps_and_outlives_its_stepper():
    search, logits = stepper(), LOGITS.copy()
    tokens, references = np.asarray(search.tokens), sys.getrefcount(logits)
    search.step(logits)
    assert sys.getrefcount(logits) == references
    assert np.shares_memory(tokens, np.from_dlpack(search.tokens))
    assert not np.shares_memory(tokens, np.array(search.tokens))
    del search
    gc.collect()
    others = [stepper() for _ in range(20)]
    assert (tokens.tolist(), tokens.dtype, tokens.flags.writeable, len(others)) == (
        [2, 3],
        np.int32,
        False,
        20,
    )


def test_other_threads_run_during_a_step_and_are_kept_out_of_its_stepper():
    search = stepper(vocab_size=1 << 18, beam_width=8, max_new_tokens=5000)
    logits, refusals = np.random.default_rng(0).random((8, 1 << 18), np.float32), []

    def keep_calling(call):
        try:
            while not refusals and not search.is_done():
                call()
        except RuntimeError as error:
            refusals.append(str(error))

    # With the GIL held throughout a call, the two could never meet.
    other = threading.Thread(target=keep_calling, args=[lambda: None])
    other.start()
    keep_calling(lambda: search.step(logits))
    other.join()
    assert "this BeamStepper is in use by another thread" in refusals[0]


def test_a_tokenizer_may_be_an_object_a_file_or_a_folder(tmp_path):
    model = {"type": "BPE", "vocab": {"a": 0, "Ġa": 1, "b": 2}, "merges": []}
    decoder = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    (tmp_path / "tokenizer.json").write_text(text := json.dumps({"model": model, "decoder": decoder}))
    sources = [
        tmp_path,
        str(tmp_path / "tokenizer.json"),
        type("Tokenizer", (), {"to_str": lambda _: text})(),
    ]
    for source in sources:
        vocabulary, mask = Vocabulary(source, [4, 3], size=5), np.zeros(1, np.int32)
        Matcher(Constraint.regex(" ?a?", vocabulary)).write_mask(mask)
        assert (vocabulary.size, vocabulary.eos, mask[0]) == (5, [3, 4], 0b11011)


@pytest.mark.parametrize("read", [Constraint.load, Constraint.map])
def test_a_saved_catalogue_is_read_back_and_a_damaged_one_is_refused(tmp_path, place, read):
    TRIE.save(path := tmp_path / "ids.trie")
    search = stepper(constraint=read(path), device=place.device)
    while not search.is_done():
        search.step(place.array(LOGITS, np.float32))
    assert [it.tokens for it in search.results()[0]] == [[1, 2, 0]]
    (short := tmp_path / "short.trie").write_bytes(path.read_bytes()[:-4])
    with pytest.raises(OSError, match=r"short\.trie: the catalogue is damaged"):
        read(short)
    with pytest.raises(OSError, match="only a trie with no marker"):
        Constraint.trie([[1]], IDS, after=2).save(path)
