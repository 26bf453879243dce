"""The oracle and the judge, in this process. Requests and results are those of docs/protocol.md, as dicts."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .adapter import PROTOCOL
from .wire import Json, Refused, Unsupported, encode

Profile = str | os.PathLike[str] | Mapping[str, Any]

_KINDS_OF_REPLY = {"result", "rejected", "unsupported", "error"}
# The fields of a result that hold real numbers.
_REALS = {"logits", "score", "value"}


class Rejected(Refused):
    """The specification refuses the request. `code` is as on the wire, and `field` is the one at fault."""

    def __init__(self, message: str, code: str = "invalid_request", field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.field = field


@dataclass(frozen=True)
class Finding:
    """One way in which a reply breaks a rule. It has a `cause` where the reply shows one."""

    rule: str
    place: str
    expected: str
    saw: str
    cause: str | None = None


@dataclass(frozen=True, repr=False)
class Judgement:
    """It is true only for a pass, so `assert judge(...)` is a test.

    `checked` has the rules that a passing reply was held to. `message` has the findings as the command prints
    them, or why nothing was judged.
    """

    verdict: Literal["pass", "fail", "unsupported", "error"]
    findings: tuple[Finding, ...]
    checked: frozenset[str]
    message: str

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.message}>" if self.message else f"<{self.verdict}>"


def oracle(request: Mapping[str, Any], *, profile: Profile = "reference") -> Json:
    """The right result of a request, which names its `op`. Arrays and tensors may stand for lists.

    `profile` is a shipped profile's name, a file's path or a whole profile. Raises `Rejected` where the right
    reply is a refusal, and `ValueError` for a malformed request or profile.
    """
    from . import _native

    line = _native.oracle(_request_line(request), profile_text(profile))
    reply = json.loads(line, object_hook=_with_floats)
    if "result" not in reply:
        raise Rejected(**reply["rejected"])
    result: Json = reply["result"]
    return result


def judge(
    request: Mapping[str, Any],
    reply: Mapping[str, Any] | Refused | Unsupported,
    *,
    profile: Profile = "reference",
    dtype: str | Json = "f32",
) -> Judgement:
    """Holds a reply to the specification, allowing for ties and for rounding in `dtype`.

    `reply` is a result, what an adapter's function raised in place of one, or a whole reply of the wire
    protocol. A request whose cut lies within rounding error may be `unsupported`. Raises `ValueError` for a
    malformed request, reply, profile or dtype.
    """
    from . import _native

    greeting = {"protocol": PROTOCOL, "engine": {"name": "", "version": ""}, "ops": [], "dtype": dtype}
    lines = _request_line(request), _reply_line(reply), _reply_line(greeting)
    report_text, message = _native.judge(*lines, profile_text(profile))
    report = json.loads(report_text)
    findings = tuple(Finding(**finding) for finding in report.get("findings", ()))
    message = report.get("message", message.rstrip())
    return Judgement(report["verdict"], findings, frozenset(report.get("checked", ())), message)


def profile_text(profile: Profile) -> str:
    return json.dumps(dict(profile) if isinstance(profile, Mapping) else os.fspath(profile))


def _request_line(request: Mapping[str, Any]) -> str:
    if not isinstance(request, Mapping):
        raise TypeError(f"a request is a dict, not a {type(request).__name__}")
    return encode({**request, "id": "0"})


def _reply_line(reply: Mapping[str, Any] | Refused | Unsupported) -> str:
    if isinstance(reply, Refused):
        code = reply.code if isinstance(reply, Rejected) else "engine_refused"
        reply = {"rejected": {"code": code, "message": str(reply)}}
    elif isinstance(reply, Unsupported):
        reply = {"unsupported": {"field": reply.field, "message": str(reply)}}
    elif not isinstance(reply, Mapping):
        raise TypeError(f'a reply is a dict, such as {{"logits": ...}}, not a {type(reply).__name__}')
    elif _KINDS_OF_REPLY.isdisjoint(reply):
        reply = {"result": dict(reply)}
    return encode({**reply, "id": "0"})


def _with_floats(fields: Json) -> Json:
    return fields | {key: _floats(fields[key]) for key in _REALS.intersection(fields)}


def _floats(value: Any) -> Any:
    """The wire spells -inf and its kind as strings."""
    return [_floats(item) for item in value] if isinstance(value, list) else float(value)
