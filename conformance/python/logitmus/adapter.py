"""The server side of the wire protocol."""

import json
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from .fields import FEATURES, KINDS, declared_only
from .stdio import reserve_stdio
from .wire import Json, Refused, Unsupported, encode

PROTOCOL = 1

Handler = Callable[[Json], Json]


@dataclass(frozen=True)
class _Operation:
    handler: Handler
    fields: frozenset[str]
    kinds: frozenset[str]


class Adapter:
    """An engine's handshake and its operations.

    `setup` says what really runs: the whole engine or a part, and on which device.
    `draw_budget` has, for each slow operation, the most tokens that a request with a seed may draw.
    `refusal` is shown every exception that a handler lets through. It returns the message of one that is
    the engine's clean refusal, and None for any other, which is reported as an error.
    """

    def __init__(
        self,
        name: str,
        version: str,
        *,
        setup: str | None = None,
        profile: str | Json | None = None,
        dtype: str | Json | None = None,
        limits: Json | None = None,
        draw_budget: Mapping[str, int] | None = None,
        logits_via: Literal["model", "hook"] | None = None,
        adapter_applies: Collection[str] = (),
        refusal: Callable[[Exception], str | None] = lambda _: None,
    ) -> None:
        optional = {
            "setup": setup,
            "profile": profile,
            "dtype": dtype,
            "limits": limits,
            "draw_budget": dict(draw_budget or {}),
            "logits_via": logits_via,
            "adapter_applies": list(adapter_applies),
        }
        self._greeting: Json = {"protocol": PROTOCOL, "engine": {"name": name, "version": version}}
        self._greeting |= {key: value for key, value in optional.items() if value}
        self._refusal = refusal
        self._operations: dict[str, _Operation] = {}

    def op(
        self, name: str, *, fields: Collection[str], kinds: Collection[str] = ()
    ) -> Callable[[Handler], Handler]:
        """Registers the function that turns a request of one operation into its result.

        `fields` are the request's fields that it handles. `kinds` are its kinds of constraint and
        processor, its sources of randomness (`seed`, `draws`), and `token_references` and `draft_probs` if it
        takes those. A request with any other never reaches it.
        """
        if unknown := set(kinds) - {*KINDS, *FEATURES}:
            raise ValueError(f"the protocol has no kind {', '.join(sorted(unknown))}")

        def register(handler: Handler) -> Handler:
            self._operations[name] = _Operation(handler, frozenset(fields), frozenset(kinds))
            return handler

        return register

    def serve(self) -> None:
        """Answers each line of standard input, until it ends."""
        requests, replies = reserve_stdio()
        for line in requests:
            if line.strip():
                replies.write(self.answer(line).encode() + b"\n")
                replies.flush()

    def answer(
        self, line: str | bytes, *, on_error: Callable[[Exception], None] = traceback.print_exception
    ) -> str:
        """The reply to one line. `on_error` is shown an exception that makes it an `error`."""
        try:
            identifier, op, request = _parse(line)
        except (ValueError, RecursionError) as cause:
            return encode({"id": None, "rejected": {"code": "invalid_request", "message": str(cause)}})
        if op == "hello" and request.get("protocol", PROTOCOL) != PROTOCOL:
            message = f"this adapter speaks protocol {PROTOCOL}, not {request['protocol']}"
            refusal = {"code": "invalid_request", "field": "protocol", "message": message}
            return encode({"id": identifier, "rejected": refusal})
        try:
            return encode({"id": identifier, "result": self._result(op, request)})
        except Exception as exception:
            return encode({"id": identifier} | self._failure(exception, on_error))

    def _result(self, op: str, request: Json) -> Json:
        if op == "hello":
            return self._greeting | {"ops": list(self._operations)}
        if op not in self._operations:
            raise Unsupported("op", f"the adapter does not drive {op}")
        operation = self._operations[op]
        return operation.handler(declared_only(request, operation.fields, operation.kinds))

    def _failure(self, exception: Exception, on_error: Callable[[Exception], None]) -> Json:
        if isinstance(exception, Unsupported):
            return {"unsupported": {"field": exception.field, "message": str(exception)}}
        message = str(exception) if isinstance(exception, Refused) else self._refusal(exception)
        if message is not None:
            return {"rejected": {"code": "engine_refused", "message": message}}
        on_error(exception)
        return {"error": {"message": f"{type(exception).__name__}: {exception}"}}


def _parse(line: str | bytes) -> tuple[str, str, Json]:
    request = json.loads(line)
    if not isinstance(request, dict) or not all(isinstance(request.get(key), str) for key in ("id", "op")):
        raise ValueError("a request is an object with the strings `id` and `op`")
    return request.pop("id"), request.pop("op"), request
