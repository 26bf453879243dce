"""Adapters as the runner sees them: child processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

KIT = Path(__file__).parents[1]

NOISY = """
import ctypes, os, subprocess, sys
from logitmus import Adapter

print("before serving")
adapter = Adapter("noisy", "1")

@adapter.op("process", fields=[])
def process(request):
    print("from Python")
    os.write(1, b"to the descriptor\\n")
    ctypes.CDLL(None).puts(b"from C")
    subprocess.run(["echo", "from a child"])
    return {"stolen": sys.stdin.read()}

adapter.serve()
"""


def converse(program, lines):
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(KIT)}
    command = [sys.executable, "-c", program]
    child = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True, env=environment)
    assert child.returncode == 0, child.stderr
    return [json.loads(line) for line in child.stdout.splitlines()], child.stderr


def test_an_engine_can_neither_write_to_the_protocol_nor_read_from_it():
    # The second request is longer than a read buffer, so it is still in the pipe during the first.
    replies, log = converse(NOISY, ['{"id":"1","op":"process"}', " " * 20_000 + '{"id":"2","op":"process"}'])
    assert replies == [{"id": "1", "result": {"stolen": ""}}, {"id": "2", "result": {"stolen": ""}}]
    for noise in ["before serving", "from Python", "to the descriptor", "from C", "from a child"]:
        assert noise in log


def test_the_server_goes_on_after_a_line_that_is_no_request():
    replies, _ = converse(NOISY, ["nonsense", "", '{"id":"1","op":"hello","protocol":1}'])
    assert [reply["id"] for reply in replies] == [None, "1"]


def test_the_adapter_of_the_guide_works():
    guide = (KIT.parents[1] / "docs/writing-an-adapter.md").read_text()
    program = re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]
    chain = [{"kind": "temperature", "value": 2}, {"kind": "top_k", "k": 2}]
    request = {"id": "1", "op": "process", "logits": [[4, 0, 1]], "histories": [[]], "processors": chain}
    replies, _ = converse(program, [json.dumps(request)])
    assert replies == [{"id": "1", "result": {"logits": [[2, "-inf", 0.5]]}}]
