"""Seeded requests give the oracle's answers, bit for bit, on the CPU and on the emulator."""

import json
import random

import numpy as np
import pytest
from arrays import stored

from logitmus import BeamStepper, Constraint, DecodingError, Matcher, Matchers, Script, TreeMasker, Vocabulary

TEXTS = [b"", b"", *(it.encode() for it in ["a", "b", "ab", "(", ")", "[", "]", ",", "1", "2", "12", "1,"])]
# The model has more ids than the tokenizer, and its masks more than one word.
SIZE, EOS = 37, [0, 1]
VOCABULARY = Vocabulary(TEXTS, EOS, size=SIZE)
SPELLINGS = [text.hex() for text in TEXTS] + [""] * (SIZE - len(TEXTS))
KINDS = ["matrix", "lists", "regex", "grammar", "json_schema", "automaton"]


def draw_constraint(rng, kind):
    """The same constraint on the wire, and compiled."""
    after = [rng.randrange(2, 6)] if kind != "automaton" and rng.random() < 0.25 else None
    if kind in ("matrix", "lists"):
        lengths = [3 if kind == "matrix" else rng.randint(1, 4) for _ in range(rng.randint(2, 12))]
        ids = [rng.choices([2, 3, 4, 31, 32, 36], k=length) for length in lengths]
        given = ids
        if kind == "matrix":
            given = np.array(ids, rng.choice(["i8", "i4", "u2", "u1"]), order=rng.choice("CF"))[::-1]
        spec, compiled = {"kind": "trie", "sequences": ids}, Constraint.trie(given, VOCABULARY, after=after)
    elif kind == "automaton":
        spec = {"kind": kind, "start": 0, "accepting": [1], "edges": [[0, 2, 1], [1, 33, 0], [1, 3, 1]]}
        compiled = Constraint.compile(spec, VOCABULARY)
    else:
        field, source = {
            "regex": ("pattern", rng.choice(["(ab)+1?", "[ab]{2,5}", "1(,2)*"])),
            "grammar": ("gbnf", 'root ::= "(" root* ")" | "a"'),
            "json_schema": ("schema", {"type": "array", "items": {"enum": [1, 12]}, "maxItems": 3}),
        }[kind]
        given = json.dumps(source) if kind == "json_schema" and rng.random() < 0.5 else source
        spec, compiled = (
            {"kind": kind, field: source},
            getattr(Constraint, kind)(given, VOCABULARY, after=after),
        )
    return ({"kind": "after", "marker": after, "constraint": spec} if after else spec), compiled


def draw_search(rng, kind):
    width = rng.randint(1, 4)
    optional = {
        "num_return": rng.randint(1, width),
        "min_new_tokens": 2,
        "length_penalty": rng.choice([0.0, 0.6, 2.0]),
        "early_stopping": rng.choice(["immediate", "never"]),
        "stop_sequences": [[rng.randrange(2, SIZE)], [2, 3]],
        "stop_strings": ["b", "1,"],
        "processors": [{"kind": "repetition_penalty", "penalty": 1.3}, {"kind": "temperature", "value": 0.7}],
    }
    settings = {name: value for name, value in optional.items() if rng.random() < 0.4}
    settings |= {"beam_width": width, "max_new_tokens": rng.randint(2, 5)}
    settings["prompts"] = [rng.choices(range(SIZE), k=rng.randint(1, 3)) for _ in range(rng.randint(1, 2))]
    model = {"vocab_size": SIZE, "default": {"seed": rng.getrandbits(32)}}
    request = {"op": "beam_search", "model": model, "eos": EOS, "vocabulary": SPELLINGS, **settings}
    if kind:
        request["constraint"], settings["constraint"] = draw_constraint(rng, kind)
    return request, settings


def search(place, request, settings, dtype):
    """Runs a model that, like a real one, knows a beam only by its cache and its newest token."""
    stepper = BeamStepper(vocab_size=SIZE, vocabulary=VOCABULARY, device=place.device, **settings)
    script, stream, width = Script(request["model"]), place.stream, request["beam_width"]
    prompts = [prompt for prompt in request["prompts"] for _ in range(width)]
    caches, step = [[] for _ in prompts], 0
    while not stepper.is_done(stream=stream):
        # The rows lie amid NaN, with an offset and gaps, as the last of some positions.
        whole = np.full((stepper.rows + 1, 1 + step % 3, SIZE + 3), np.nan, np.float32)
        whole[1:, -1, 1:-2] = [
            script.logits(prompt + cache) for prompt, cache in zip(prompts, caches, strict=True)
        ]
        view = place.put(stored(whole, dtype))[1:, :, 1:-2]
        stepper.step(place.lend(view[:, 0] if step == 0 else view), stream=stream)
        links = zip(stepper.parents.tolist(stream=stream), stepper.tokens.tolist(stream=stream), strict=True)
        caches, step = [[*caches[parent], token] for parent, token in links], step + 1
        live = stepper.live_counts.tolist(stream=stream)
        for row, (cache, total) in enumerate(zip(caches, stepper.sums.tolist(stream=stream), strict=True)):
            is_live = row % width < live[row // width]
            assert (stepper.history(row, stream=stream), total > -np.inf) == (
                cache if is_live else None,
                is_live,
            )
    try:
        return [
            [(it.tokens, it.score, it.finish) for it in found] for found in stepper.results(stream=stream)
        ]
    except DecodingError as error:
        return error.code


def expected_of(reply):
    if "rejected" in reply:
        return reply["rejected"]["code"]
    outputs = reply["result"]["outputs"]
    return [
        [(it["tokens"], float(np.float32(it["score"])), it["finish"]) for it in found] for found in outputs
    ]


@pytest.mark.parametrize("profile", ["reference", "transformers"])
@pytest.mark.parametrize("dtype", ["f4", "f2", "bf16"])
def test_beam_search(oracle, place, dtype, profile):
    rng = random.Random(f"{place.device} {dtype} {profile}")
    cases = [draw_search(rng, kind) for kind in [None, *KINDS] * (6 if place.device == "cpu" else 1)]
    replies = oracle([request for request, _ in cases], profile)
    assert sum("result" in reply for reply in replies) > len(cases) / 2
    for (request, settings), reply in zip(cases, replies, strict=True):
        assert search(place, request, {**settings, "profile": profile}, dtype) == expected_of(reply), request


def allowed(matcher):
    mask = np.zeros(2, np.uint32)
    matcher.write_mask(mask)
    return [token for token in range(SIZE) if mask[token // 32] >> token % 32 & 1]


def draw_tokens(rng, matcher, count, slips):
    """Mostly tokens that are allowed. The matcher accepts them."""
    tokens = []
    for _ in range(count):
        choices = allowed(matcher)
        tokens.append(rng.choice(choices if choices and rng.random() >= slips else range(SIZE)))
        if not matcher.accept(tokens[-1]):
            break
    return tokens


def constrained(op, spec):
    return {"op": op, "vocab_size": SIZE, "eos": EOS, "vocabulary": SPELLINGS, "constraint": spec}


def test_matchers(oracle, place):
    rng, cases = random.Random(place.device), []
    for kind in KINDS * 3:
        spec, constraint = draw_constraint(rng, kind)
        guide, script = Matcher(constraint), []
        for _ in range(6):
            if guide.has_ended() or (guide.accepted and rng.random() < 0.3):
                script.append({"rollback": rng.randint(1, guide.accepted)})
                guide.rollback(script[-1]["rollback"])
            else:
                script.append({"accept": draw_tokens(rng, guide, rng.randint(1, 3), 0.2)})
        cases.append(({**constrained("matcher", spec), "script": script}, constraint))

    for (request, constraint), reply in zip(cases, oracle([it for it, _ in cases]), strict=True):
        one, batch = Matcher(constraint), Matchers(constraint, 2, max_rollback=20, device=place.device)
        mask, masks, stream = np.zeros(2, np.uint32), place.put(np.full((2, 3), 7, np.uint32)), place.stream
        for action, step in zip(request["script"], reply["result"]["steps"], strict=True):
            # The batch's first matcher stays at the start.
            if tokens := action.get("accept"):
                assert one.accept(tokens) == step["accepted"]
                batch.accept(place.array([[-1] * len(tokens), tokens], np.int64), stream=stream)
            else:
                one.rollback(action["rollback"])
                batch.rollback(place.array([1, action["rollback"]], np.int32), stream=stream)
            assert batch.moved.tolist(stream=stream) == [0, step.get("accepted", action.get("rollback"))]
            one.fork().write_mask(mask)
            batch.write_masks(place.lend(masks[:, :2]), stream=stream)
            batch.check(stream=stream)
            expected = step["mask"] or [0, 0]
            assert (one.has_ended(), one.may_end()) == (step["mask"] is None, bool(expected[0] & 1))
            assert [mask.tolist(), *masks.tolist()] == [
                expected,
                [*reply["result"]["mask"], 7],
                [*expected, 7],
            ]


def draw_tree(rng, constraint, nodes):
    root = Matcher(constraint)
    prefix = draw_tokens(rng, root, rng.randint(0, 2), 0)
    if root.has_ended() or root.accepted < len(prefix):
        root, prefix = Matcher(constraint), []
    next_token, next_sibling, tokens, guides = [-1] * nodes, [-1] * nodes, [0], [root]
    for node in range(1, nodes):
        parent = rng.randrange(node)
        next_sibling[node], next_token[parent] = next_token[parent], node
        guides.append(guides[parent].fork())
        tokens += draw_tokens(rng, guides[node], 1, 0.2)
    return {"prefix": prefix, "next_token": next_token, "next_sibling": next_sibling, "draft_tokens": tokens}


@pytest.mark.parametrize("profile", ["reference", "xgrammar"])
def test_trees(oracle, place, profile):
    rng, cases, nodes = random.Random(place.device + profile), [], 6
    for kind in KINDS * 2:
        spec, constraint = draw_constraint(rng, kind)
        cases.append((spec, constraint, [draw_tree(rng, constraint, nodes) for _ in range(2)]))
    replies = iter(
        oracle([constrained("draft_tree", spec) | it for spec, _, trees in cases for it in trees], profile)
    )
    for _, constraint, trees in cases:
        # A row that the profile leaves unwritten keeps what the buffer held.
        expected = [[mask or [7, 7] for mask in next(replies)["result"]["masks"]] for _ in trees]
        batch, each = Matchers(constraint, 2, device=place.device), [Matcher(constraint) for _ in trees]
        batch.accept(
            place.array([[*it["prefix"], -1, -1][:2] for it in trees], np.int64), stream=place.stream
        )
        for matcher, tree in zip(each, trees, strict=True):
            matcher.accept(tree["prefix"])
        names = ["next_token", "next_sibling", "draft_tokens"]
        arrays = [place.array([tree[name] for tree in trees], np.int64) for name in names]
        masker = TreeMasker(constraint, 2, nodes, profile=profile, device=place.device)
        for roots in [batch, each] if place.device == "cpu" else [batch]:
            masks = place.put(np.full((2, nodes, 3), 7, np.int32))
            masker.write_masks(roots, *arrays, place.lend(masks[..., :2]), stream=place.stream)
            masker.check(stream=place.stream)
            assert masks.view(np.uint32).tolist() == [[[*mask, 7] for mask in tree] for tree in expected]
