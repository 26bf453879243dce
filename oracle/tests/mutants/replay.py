"""Records the oracle's replies to the cases, and finds those that a mutant changes.

Only a changed reply can fail, so only those cases need the judge, which costs far more than the server.
"""

import json
import math
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SERVER_KIB = 1 << 20
# A mutant may take this many times as long as the oracle. Only its CPU time counts, since the machine may be
# busy.
PATIENCE = 10
PANIC = b"panic"


@dataclass(frozen=True)
class Request:
    case: str
    op: str
    line: bytes


@dataclass(frozen=True)
class Exchange:
    request: Request
    reply: bytes
    seconds: float
    # Bytes and calls. It is counted and not timed, so that a run can be repeated.
    work: int
    functions: frozenset[int]


class LimitError(Exception):
    """The server ran out of time, memory or stack."""


def read_requests(logitmus: Path, fixtures: Path) -> Iterator[Request]:
    """Each case's own requests, without the smaller forms that follow them."""
    command: list[str | Path] = [logitmus, "requests", "--fixtures", fixtures]
    seen = {"hello"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for line in process.stdout or []:
            # A line begins {"id":"CASE#N@DIGEST","op":"OP"
            fields = line.split(b'"', 8)
            if (asker := fields[3].decode().partition("@")[0]) not in seen:
                seen.add(asker)
                yield Request(asker.partition("#")[0], fields[7].decode(), line)
    if process.returncode:
        sys.exit(f"`logitmus requests` failed on {fixtures}")


def command(server: str, profile: Path, mutant: int, seconds: float) -> list[str]:
    """Starts the server with a mutant, or with none for 0, for work that took the oracle `seconds`."""
    limits = f"ulimit -c 0; ulimit -v {SERVER_KIB}; ulimit -S -t {math.ceil(PATIENCE * seconds + 0.5)}"
    return ["sh", "-c", f'{limits}; LOGITMUS_MUTANT={mutant} exec "$@"', "sh", server, str(profile)]


def record(server: str, profile: Path, requests: list[Request], scratch: Path) -> Iterator[Exchange]:
    lines = b"".join(request.line for request in requests)
    replies = subprocess.check_output([server, profile, scratch], input=lines).splitlines()
    for request, reply, note in zip(requests, replies, scratch.read_text().splitlines(), strict=True):
        if reply == PANIC:
            sys.exit(f"the oracle panics on {request.case} under {profile.stem}")
        seconds, calls = json.loads(note)
        work = len(request.line) + len(reply) + sum(count for _, count in calls)
        yield Exchange(request, reply, seconds, work, frozenset(function for function, _ in calls))


def changes(server: str, profile: Path, mutant: int, batch: list[Exchange]) -> list[tuple[Exchange, bytes]]:
    """Each exchange to which a mutant replies otherwise, with that reply."""
    run = subprocess.run(
        command(server, profile, mutant, sum(it.seconds for it in batch)),
        input=b"".join(it.request.line for it in batch),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    replies = run.stdout.splitlines()
    if -run.returncode in (signal.SIGXCPU, signal.SIGABRT, signal.SIGSEGV):
        case = batch[min(len(replies), len(batch) - 1)].request.case
        raise LimitError(f"{signal.Signals(-run.returncode).name} on {case} under {profile.stem}")
    run.check_returncode()
    return [(it, reply) for it, reply in zip(batch, replies, strict=True) if reply != it.reply]
