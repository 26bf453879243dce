"""The adapter for TensorRT-LLM, against a stand-in for its interface. It has not run on the engine."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

BINARY = os.environ.get("LOGITMUS_BIN")
pytestmark = [
    pytest.mark.skipif(BINARY is None, reason="LOGITMUS_BIN is not set"),
    pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="the stand-in needs torch"),
]

TESTS = Path(__file__).parent
RULE = "beam.hook-sees-ancestry"
# The example of the engine's pull request 13617: both survivors of step 2 descend from the first beam.
EXAMPLE = "beam/parent-switch/both-from-first"


def judged(folder, areas, *, is_stale):
    """The exit status, and the cases that were not skipped, by id."""
    report = folder / "report.json"
    environment = {
        "PYTHONPATH": os.pathsep.join([str(TESTS.parent), str(TESTS / "stand_ins")]),
        "STALE_HISTORY": str(int(is_stale)),
    }
    flags = [*(f"--filter={area}" for area in areas), "--retries=0", f"--report={report}"]
    adapter = [sys.executable, "-m", "logitmus.adapters.tensorrt_llm"]
    run = subprocess.run([BINARY, "run", *flags, "--", *adapter], env=os.environ | environment, check=False)
    cases = json.loads(report.read_text())["cases"]
    return run.returncode, {case["id"]: case for case in cases if case["verdict"] != "unsupported"}


def test_it_passes_where_each_beam_is_shown_its_own_history(tmp_path):
    areas = ["parent-switch", "ancestral-processors", "finish", "length", "choices", "dead-beams", "refused"]
    areas = [f"beam/{area}/*" for area in [*areas, "diversity-rate"]]
    areas += [f"stop/{area}/*" for area in ["eos", "cap", "min-length", "sequence", "history", "sampled"]]
    status, cases = judged(tmp_path, areas, is_stale=False)
    assert status == 0
    assert {case["verdict"] for case in cases.values()} == {"pass"}
    checked = {rule for case in cases.values() for rule in case["checked"]}
    assert {"beam.score-is-frozen", "stop.finish-reason", "stop.sequences", "sample.frequencies"} <= checked
    assert "beam.diversity-rate" in checked
    assert RULE in cases[EXAMPLE]["checked"]


def test_it_fails_where_a_beam_is_shown_the_history_of_its_slot(tmp_path):
    status, cases = judged(tmp_path, ["beam/parent-switch/*", "stop/eos/*"], is_stale=True)
    assert status == 1
    assert cases[EXAMPLE]["verdict"] == "fail"
    assert cases[EXAMPLE]["findings"][0]["rule"] == RULE
    assert all(case["verdict"] == "pass" for name, case in cases.items() if name.startswith("stop/"))
