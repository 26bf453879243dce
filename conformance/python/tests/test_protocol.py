import json

import numpy as np
import pytest

from logitmus import Adapter, Refused, array
from logitmus.references import with_references


def adapter_with(handler, **options):
    adapter = Adapter("toy", "1", **options)
    fields = ["model", "eos", "processors", "row_processors", "constraint", "random", "script", "draft"]
    adapter.op("generate", fields=fields, kinds=["top_k", "trie", "seed"])(handler)
    return adapter


def ask(adapter, **request):
    reply = json.loads(adapter.answer(json.dumps({"id": "7", "op": "generate"} | request)))
    assert reply.pop("id") == "7"
    return reply


def echo(request):
    return request


def raising(exception):
    def handler(_request):
        raise exception

    return handler


def test_the_greeting_holds_only_what_was_declared():
    greeting = {"protocol": 1, "engine": {"name": "toy", "version": "1"}, "ops": ["generate"]}
    assert ask(adapter_with(echo), op="hello", protocol=1) == {"result": greeting}
    options = {
        "profile": "vllm",
        "logits_via": "hook",
        "limits": {"batch": 1},
        "draw_budget": {"generate": 100},
        "adapter_applies": ["stop.strings"],
    }
    assert ask(adapter_with(echo, **options), op="hello", protocol=1) == {"result": greeting | options}


def test_a_newer_protocol_is_refused_by_name():
    refusal = ask(adapter_with(echo), op="hello", protocol=2)["rejected"]
    assert refusal["message"] == "this adapter speaks protocol 1, not 2"


def test_a_handler_gets_the_defaults_of_its_own_fields():
    reply = ask(adapter_with(echo), eos=[3], random={"seed": 1})
    assert reply == {"result": {"eos": [3], "random": {"seed": 1}, "processors": [], "row_processors": []}}


def test_a_handler_cannot_change_the_defaults():
    adapter = adapter_with(lambda request: request["eos"].append(1) or request)
    assert [ask(adapter)["result"]["eos"] for _ in range(2)] == [[1], [1]]


def test_an_undeclared_field_at_its_default_asks_for_nothing():
    assert "result" in ask(adapter_with(echo), min_new_tokens=0, stop_strings=[])


TOP_K = {"kind": "top_k", "k": 1}


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"op": "verify"}, "op"),
        ({"min_new_tokens": 1}, "min_new_tokens"),
        ({"pad": 0}, "pad"),
        ({"row_constraints": [None]}, "row_constraints"),
        ({"novel": []}, "novel"),
        ({"constraint": {"kind": "regex", "pattern": "a"}}, "constraint.kind"),
        ({"constraint": {"kind": "trie", "sequences": [[1]], "novel": 1}}, "constraint.novel"),
        ({"processors": [TOP_K, {"kind": "top_p", "p": 0.5}]}, "processors[1].kind"),
        ({"processors": [TOP_K | {"p": 0.5}]}, "processors[0].p"),
        ({"row_processors": [[], [TOP_K, {"kind": "novel"}]]}, "row_processors[1][1].kind"),
        ({"random": {"draws": [[0.5]]}}, "random.draws"),
        ({"script": [{"accept": [1]}, {"fork": 1}]}, "script[1].fork"),
        (
            {"model": {"rows": [{"history": [], "logits": {"fill": 0, "noise": 1}}]}},
            "model.rows[0].logits.noise",
        ),
        ({"draft": {"length": 1, "model": {"vocab_size": 2, "novel": 1}}}, "draft.model.novel"),
    ],
)
def test_what_was_not_declared_never_reaches_the_handler(fields, path):
    assert ask(adapter_with(raising(AssertionError())), **fields)["unsupported"]["field"] == path


@pytest.mark.parametrize(
    ("fields", "needed", "path"),
    [
        ({"trees": [{"prompt": [0], "draft_probs": [[1.0]]}]}, "draft_probs", "trees[0].draft_probs"),
        (
            {"constraint": {"kind": "grammar", "gbnf": "root ::= !<[1]>"}},
            "token_references",
            "constraint.gbnf",
        ),
        (
            {"constraint": {"kind": "grammar", "gbnf": "root ::= <think>"}},
            "token_references",
            "constraint.gbnf",
        ),
        ({"row_constraints": [None, {"kind": "trie", "sequences": []}]}, "trie", "row_constraints[1].kind"),
    ],
)
def test_an_adapter_gets_what_is_new_only_if_it_asks(fields, needed, path):
    def reply(*kinds):
        adapter = Adapter("toy", "1")
        adapter.op("generate", fields=list(fields), kinds=["grammar", *kinds])(echo)
        return ask(adapter, **fields)

    assert reply()["unsupported"]["field"] == path
    assert reply(needed) == {"result": fields}


def test_a_reference_is_not_looked_for_in_literals_classes_or_comments():
    text = r"""root ::= "\"<[1]>" [\]<] # <[1]>"""
    assert with_references(f"{text}\n<[2]> !<[3]>", lambda *it: str(it)) == f"{text}\n(2, False) (3, True)"


def test_a_misspelt_kind_is_caught_when_it_is_declared():
    with pytest.raises(ValueError, match="no kind topk"):
        Adapter("toy", "1").op("process", fields=[], kinds=["topk"])


def test_only_a_deliberate_refusal_is_rejected():
    def refusal(exception):
        return "no" if isinstance(exception, ValueError) else None

    rejected = {"rejected": {"code": "engine_refused", "message": "no"}}
    assert ask(adapter_with(raising(Refused("no")))) == rejected
    assert ask(adapter_with(raising(ValueError("why")), refusal=refusal)) == rejected
    assert ask(adapter_with(raising(ValueError("why")))) == {"error": {"message": "ValueError: why"}}
    assert ask(adapter_with(raising(KeyError(3)), refusal=refusal)) == {"error": {"message": "KeyError: 3"}}


@pytest.mark.parametrize(
    "line", [b"nonsense", b"[]", b'{"op":"hello"}', b'{"id":"1"}', b"\xff", b"[" * 100_000]
)
def test_a_line_that_is_no_request_is_rejected_without_an_id(line):
    reply = json.loads(adapter_with(echo).answer(line))
    assert (reply["id"], reply["rejected"]["code"]) == (None, "invalid_request")


def test_non_finite_numbers_survive_the_round_trip():
    row = [0.5, "-inf", "inf", "nan"]
    result = {"rows": array("logits", [row], np.float32), "score": np.float32("-inf"), "count": np.int64(2)}
    assert ask(adapter_with(lambda _: result)) == {"result": {"rows": [row], "score": "-inf", "count": 2}}


def test_ragged_rows_cannot_be_put_to_an_engine():
    reply = ask(adapter_with(lambda _: array("logits", [[1, 2], [3]], np.float32)))
    assert reply["unsupported"]["field"] == "logits"


def test_a_result_that_is_not_json_is_an_error():
    assert "cannot hold a set" in ask(adapter_with(lambda _: {"tokens": {1}}))["error"]["message"]
