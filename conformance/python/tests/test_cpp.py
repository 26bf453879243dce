"""The adapters in C++: the guide's example, and the one for llama.cpp."""

import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "conformance" / "cpp" / "example.cpp"


def script(name):
    if not (ROOT / "target" / "llama-cpp-adapter").exists():
        pytest.skip("scripts/llama-cpp-adapter has not been run")
    return subprocess.check_output(ROOT / "scripts" / name, text=True).strip()


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    binary = tmp_path_factory.mktemp("cpp") / "example"
    flags = [
        "-std=c++17",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-isystem",
        script("install-llama-cpp") + "/include",
    ]
    subprocess.run(["g++", *flags, EXAMPLE, "-o", binary], check=True)
    return binary


@pytest.fixture(scope="module")
def llama():
    return script("llama-cpp-adapter")


def converse(binary, *lines):
    output = subprocess.check_output(binary, input="\n".join(lines), text=True, timeout=60)
    return [json.loads(line) for line in output.splitlines()]


def ask(binary, op, **request):
    (reply,) = converse(binary, json.dumps({"id": "1", "op": op} | request))
    return reply


def first_mask(binary, constraint, vocabulary):
    request = {"vocab_size": len(vocabulary), "vocabulary": vocabulary, "constraint": constraint}
    return ask(binary, "matcher", script=[], **request)


def grammar(gbnf):
    return {"kind": "grammar", "gbnf": gbnf}


def test_the_guide_shows_the_example_whole():
    assert EXAMPLE.read_text() in (ROOT / "docs" / "adapter-in-cpp.md").read_text()


def test_the_handshake_names_the_operations_and_refuses_another_protocol(example):
    assert ask(example, "hello", protocol=1)["result"]["ops"] == ["process"]
    assert ask(example, "hello", protocol=2)["rejected"]["code"] == "invalid_request"


def test_a_line_that_is_no_request_is_rejected_and_the_next_is_answered(example):
    *rejected, last = converse(example, "{", "[]", '{"id":1,"op":"hello"}', "", '{"id":"2","op":"hello"}')
    assert [(reply["id"], reply["rejected"]["code"]) for reply in rejected] == [(None, "invalid_request")] * 3
    assert "result" in last


def test_numbers_that_are_not_finite_survive(example):
    row = ["-inf", "inf", "nan", 0.5]
    assert ask(example, "process", logits=[row])["result"]["logits"] == [row]


@pytest.mark.parametrize(
    ("extra", "field"),
    [
        ({"row_processors": [[]]}, "row_processors"),
        ({"processors": [{"kind": "top_k", "k": 1}, {"kind": "top_p", "p": 1}]}, "processors[1].kind"),
        ({"processors": [{"kind": "top_k", "k": 1, "later": 1}]}, "processors[0].later"),
        ({"logits": [[[1]]]}, "logits"),
    ],
)
def test_nothing_undeclared_is_ignored(example, extra, field):
    assert ask(example, "process", **{"logits": [[1]]} | extra)["unsupported"]["field"] == field


def test_an_exception_is_an_error(example):
    assert "logits" in ask(example, "process")["error"]["message"]


def test_tokens_may_be_empty_repeated_or_begin_with_a_line_feed(llama):
    reply = first_mask(llama, grammar('root ::= "a" | "\\n\\n"'), ["", "61", "", "61", "0A0a", "5c"])
    assert reply["result"]["mask"] == [0b011010]


def test_only_left_recursion_that_llama_cpp_reports_is_unsupported(llama):
    assert "unsupported" in first_mask(llama, grammar('root ::= root "a" | "a"'), ["61"])
    assert "rejected" in first_mask(llama, grammar("root ::= missing"), ["61"])


def test_a_schema_keeps_the_order_of_its_properties(llama):
    schema = {"properties": {"b": {}, "a": {}}, "required": ["a", "b"]}
    reply = first_mask(llama, {"kind": "json_schema", "schema": schema}, [b'{"a'.hex(), b'{"b'.hex()])
    assert reply["result"]["mask"] == [0b10]


def test_a_marker_is_not_found_in_the_end_of_a_longer_id(llama):
    late = {"kind": "after", "marker": [1, 2], "constraint": {"kind": "trie", "sequences": [[0]]}}
    script = [{"accept": [11, 2]}, {"accept": [1, 2]}]
    steps = ask(llama, "matcher", vocab_size=12, constraint=late, script=script)["result"]["steps"]
    assert [step["mask"] for step in steps] == [[0xFFF], [1]]
