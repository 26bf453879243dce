"""Tries one mutant on the cases, the cheapest first."""

import json
import math
import subprocess
import sys
from collections import defaultdict
from itertools import filterfalse
from pathlib import Path

from listing import Mutant
from replay import PANIC, Exchange, LimitError, Request, changes, command, read_requests, record

# Only a case of at most this work is run under other profiles than `reference`. That could only hide a catch.
SMALL = 4000
# Beam sampling shows its choices only over hundreds of copies of a prompt.
SMALL_IF_SAMPLED = 150_000
# The groups of choices that bear on each operation. Profiles that agree on them are run once.
CHOICES = {
    "apply_mask": [],
    "beam_search": ["beam", "process", "stop"],
    "draft_tree": ["tree", "stop"],
    "generate": ["output", "process", "stop"],
    "matcher": [],
    "process": ["process"],
    "sample": ["process"],
    "verify": ["process", "stop"],
}

# A mutant's fate, and the evidence.
Fate = tuple[str, str]


def is_small(exchange: Exchange) -> bool:
    is_sampled = exchange.request.op == "beam_search" and b'"random":' in exchange.request.line
    return exchange.work <= (SMALL_IF_SAMPLED if is_sampled else SMALL)


def setting(profile: Path, reference: Path, op: str) -> str:
    """Where a profile departs from `reference`, in what bears on an operation."""
    ours, theirs = (json.loads(it.read_text()) for it in (profile, reference))
    departures = [set(ours.get(it, {}).items()) - set(theirs[it].items()) for it in CHOICES[op]]
    return str([op, *map(sorted, departures)])


class Trial:
    """The oracle's replies in batches, each under one profile. Small cases come first."""

    def __init__(self, work: Path, areas: list[Path], tests: dict[str, str]) -> None:
        self.work, self.server, self.latitude = work, tests["mutants"], tests["latitude"]
        self.files = {
            case["id"]: file
            for area in areas
            for file in area.rglob("*.json")
            for case in json.loads(file.read_text())["cases"]
        }
        self.passes: set[tuple[Path, str]] = set()
        reference = work / "fixtures" / "profiles" / "reference.json"
        requests = [request for area in areas for request in read_requests(work / "logitmus", area)]
        exchanges = sorted(self.record(reference, requests), key=lambda it: it.work)
        small = [it for it in exchanges if is_small(it)]
        self.small = [
            (reference, [it for it in small if it.request.case.startswith(f"{area.name}/")]) for area in areas
        ]
        seen = {setting(reference, reference, op) for op in CHOICES}
        for profile in sorted(reference.parent.glob("*.json")):
            ops = {op for op in CHOICES if setting(profile, reference, op) not in seen}
            seen |= {setting(profile, reference, op) for op in ops}
            self.small.append(
                (profile, self.record(profile, [it.request for it in small if it.request.op in ops]))
            )
        sizes = defaultdict(list)
        for exchange in filterfalse(is_small, exchanges):
            sizes[int(math.log(exchange.work, 4))].append(exchange)
        self.large = [(reference, batch) for batch in sizes.values()]
        if self.test(0):
            sys.exit("oracle/tests/latitude.rs fails with no mutant switched on")

    def record(self, profile: Path, requests: list[Request]) -> list[Exchange]:
        return list(record(self.server, profile, requests, self.work / "calls.jsonl"))

    def reached(self) -> set[int]:
        """The functions that some case calls."""
        return {number for _, batch in self.small + self.large for it in batch for number in it.functions}

    def failure(self, profile: Path, mutant: int, exchanges: list[Exchange]) -> tuple[str, str, str] | None:
        """Runs logitmus on cases of one file. Gives the first that fails, its verdict, and the output."""
        cases, report = {it.request.case for it in exchanges}, self.work / "report.json"
        judge: list[str | Path] = [
            self.work / "logitmus",
            "run",
            "--fail-fast",
            "--retries=0",
            "--timeout=3600",
        ]
        judge += [
            "--report",
            report,
            "--fixtures",
            self.files[min(cases)],
            *(f"--filter={it}" for it in cases),
        ]
        # To explain a failure, the judge asks for more than the case.
        server = command(self.server, profile, mutant, 1 + 4 * sum(it.seconds for it in exchanges))
        report.unlink(missing_ok=True)
        run = subprocess.run([*judge, "--", *server], capture_output=True, text=True)
        if not report.exists():
            sys.exit(f"{run.stderr}logitmus could not judge {min(cases)}")
        failed = [it for it in json.loads(report.read_text())["cases"] if it["verdict"] in ("fail", "error")]
        return (failed[0]["id"], failed[0]["verdict"], run.stdout) if failed else None

    def judge(self, profile: Path, mutant: int, changed: list[Exchange]) -> Fate | None:
        by_file = defaultdict(list)
        for exchange in changed:
            by_file[self.files[exchange.request.case]].append(exchange)
        for exchanges in by_file.values():
            if failure := self.failure(profile, mutant, exchanges):
                case, verdict, printed = failure
                control = [it for it in exchanges if it.request.case == case]
                if (profile, case) not in self.passes and self.failure(profile, 0, control):
                    sys.exit(f"{case} fails under {profile.stem} with no mutant switched on")
                self.passes.add((profile, case))
                return "rule" if verdict == "fail" else "crash", printed
        return None

    def test(self, mutant: int) -> Fate | None:
        limited = command(self.latitude, Path("--test-threads=1"), mutant, 1)
        run = subprocess.run(limited, capture_output=True, text=True)
        return ("test", run.stdout) if run.returncode else None

    def fate(self, mutant: Mutant) -> Fate:
        functions = {it.number for it in mutant.bodies}
        crash, allowed = None, None
        for index, (profile, batch) in enumerate(self.small + self.large):
            # After a crash, the other small cases still have their chance to show a broken rule.
            if crash and index >= len(self.small):
                break
            if not (batch := [it for it in batch if it.functions & functions]):
                continue
            try:
                changed = changes(self.server, profile, mutant.number, batch)
            except LimitError as error:
                return crash or ("limit", str(error))
            panics = {it.request.case for it, reply in changed if reply == PANIC}
            answered = [it for it, _ in changed if it.request.case not in panics]
            fate = self.judge(profile, mutant.number, answered)
            if fate and fate[0] == "rule":
                return fate
            crash = crash or fate or (("crash", f"{min(panics)} under {profile.stem}") if panics else None)
            if answered and not allowed:
                allowed = ("other-bits", f"{answered[0].request.case} under {profile.stem}")
        return crash or self.test(mutant.number) or allowed or ("same-bits", "")
