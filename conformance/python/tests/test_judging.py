"""The oracle and the judge, in process."""

import json
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from logitmus import Finding, Refused, Rejected, Unsupported, judge, oracle

pytest.importorskip("logitmus._native")

ROOT = Path(__file__).parents[3]
BANNED = -np.inf


def process(logits, *processors):
    return {"op": "process", "logits": logits, "histories": [[]] * len(logits), "processors": processors}


TIED = process([[3, 2, 2]], {"kind": "top_k", "k": 2})
TOP_0 = process([[3, 2, 2]], {"kind": "top_k", "k": 0})
CUTS_TIES = {"format": 1, "name": "mine", "process": {"top_k_ties": "cut"}}


def test_numpy_values_give_numpy_s_bits():
    logits = np.random.default_rng(19).normal(size=(4, 50)).astype(np.float32)
    logits[0, 0] = BANNED
    result = oracle(process(logits, {"kind": "temperature", "value": np.float32(0.7)}))
    assert result["logits"][0][0] == BANNED
    assert np.array(result["logits"], np.float32).tobytes() == (logits / np.float32(0.7)).tobytes()


def test_a_profile_is_a_name_a_path_or_a_dict(tmp_path):
    file = tmp_path / "mine.json"
    file.write_text(json.dumps(CUTS_TIES))
    assert oracle(TIED) == oracle(TIED, profile="transformers") == {"logits": [[3, 2, 2]]}
    for profile in (CUTS_TIES, file, str(file)):
        assert oracle(TIED, profile=profile) == {"logits": [[3, 2, BANNED]]}
        # Either of the tied tokens may stay.
        assert judge(TIED, {"logits": [[3, BANNED, 2]]}, profile=profile)
    assert not judge(TIED, {"logits": [[3, BANNED, 2]]})


def test_a_judgement_has_its_rules():
    right = judge(TIED, {"result": oracle(TIED)})
    assert (right.verdict, right.findings, right.message) == ("pass", (), "")
    assert "process.top-k" in right.checked
    wrong = judge(TIED, {"logits": np.array([[3, BANNED, BANNED]])})
    assert (bool(wrong), wrong.verdict, wrong.checked) == (False, "fail", frozenset())
    assert isinstance(wrong.findings[0], Finding)
    assert f"FAIL process   rule {wrong.findings[0].rule}\n  {wrong.findings[0].place}" in repr(wrong)


def test_the_dtype_sets_the_tolerance():
    request = process([[1, 2]], {"kind": "temperature", "value": 3})
    reply = {"logits": np.array([[1 / 3, 2 / 3]], np.float16)}
    assert [judge(request, reply, dtype=dtype).verdict for dtype in ("f32", "f16")] == ["fail", "pass"]


def test_a_refusal_is_raised_and_judged():
    with pytest.raises(Rejected) as refusal:
        oracle(TOP_0)
    assert (refusal.value.code, refusal.value.field) == ("invalid_request", "processors[0].k")
    assert judge(TOP_0, refusal.value)
    assert judge(TOP_0, Refused("no"))
    assert judge(TOP_0, {"logits": [[3, 2, 2]]}).findings[0].rule == "request.invalid-is-refused"
    assert judge(TIED, Refused("no")).findings[0].rule == "request.valid-is-answered"


def test_what_was_not_judged_is_no_pass():
    judgements = judge(TIED, Unsupported("k", "too few")), judge(TIED, {"error": {"message": "lost"}})
    seen = [(bool(it), it.verdict, it.message) for it in judgements]
    assert seen == [(False, "unsupported", "k: too few"), (False, "error", "lost")]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: oracle([1]), TypeError, "a request is a dict, not a list"),
        (lambda: oracle({}), ValueError, "request: op"),
        (lambda: oracle({"op": "hello", "protocol": 1}), ValueError, "the handshake"),
        (lambda: oracle(TIED | {"procesors": []}), ValueError, "request: procesors"),
        (lambda: oracle(TIED | {"histories": {1}}), TypeError, "cannot hold a set"),
        (lambda: oracle(TIED, profile="transformer"), ValueError, "did you mean `transformers`"),
        (lambda: oracle(TIED, profile=CUTS_TIES | {"format": 99}), ValueError, "profile: format"),
        (lambda: judge(TIED, np.zeros(3)), TypeError, "a reply is a dict"),
        (lambda: judge(TIED, {"logit": []}), ValueError, "malformed `result`"),
        (lambda: judge(TIED, oracle(TIED), dtype="f8"), ValueError, "dtype"),
    ],
)
def test_bad_input_is_named(call, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        call()


@pytest.mark.parametrize("call", [oracle, lambda request: judge(request, Refused("no"))])
def test_another_thread_runs_meanwhile(call):
    request = {"op": "sample", "logits": [[0, 1]], "random": {"seed": 1}, "count": 2000}
    call(request)
    start, has_run = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: start.wait() and has_run.set())
    interval = sys.getswitchinterval()
    # Now it gets the GIL only if this thread lets go.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        start.set()
        assert any(call(request) is not None and has_run.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_the_manual_s_examples_are_real():
    page = (ROOT / "docs/python-engines.md").read_text()
    kernel, judging = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert kernel == (ROOT / "examples/pytest/test_apply_mask.py").read_text()
    exec(judging, {})
