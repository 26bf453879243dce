"""The checked-in JSON Schemas accept our own files and real engines' lines, and refuse wrong ones."""

import json
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

ROOT = Path(__file__).parents[3]
FIXTURES = ROOT / "fixtures"


def validator(name):
    schema = json.loads((FIXTURES / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("area", ["beam", "tree", "process", "sample", "stop", "output", "verify", "mask"])
def test_the_first_cases_of_every_file_fit(area):
    files = sorted((FIXTURES / area).glob("*.json"))
    assert files
    fixture = validator("fixture")
    for file in files:
        whole = json.loads(file.read_text())
        fixture.validate({**whole, "cases": whole["cases"][:2]})


def test_profiles_and_baselines_fit():
    for file in (FIXTURES / "profiles").iterdir():
        validator("profile").validate(json.loads(file.read_text()))
    for file in (ROOT / "conformance").glob("baselines/*.toml"):
        validator("baseline").validate(tomllib.loads(file.read_text()))


@pytest.mark.parametrize("file", sorted((FIXTURES / "recorded").glob("*.jsonl")), ids=lambda file: file.stem)
def test_recorded_lines_fit(file):
    request, reply = validator("request"), validator("reply")
    for line in file.read_text().splitlines()[:3]:
        record = json.loads(line)
        request.validate(record["request"])
        reply.validate({"id": record["request"]["id"], "result": record["result"]})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("request", {"op": "sample", "logits": [[0]]}),
        ("request", {"id": "1", "op": "sample", "logits": [["-Infinity"]]}),
        ("request", {"id": "1", "op": "sample", "logits": [[0]], "colour": "red"}),
        ("reply", {"id": "1"}),
        ("reply", {"id": "1", "rejected": {"code": "because"}}),
        ("profile", {"name": "mine", "beam": {"score": "total"}}),
    ],
)
def test_wrong_values_do_not_fit(name, value):
    assert not validator(name).is_valid(value)
