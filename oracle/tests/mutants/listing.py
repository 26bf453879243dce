"""Asks `cargo mutants` for the mutants of the code that config.toml names."""

import json
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

VERSION = "27.1.0"
CONFIG = tomllib.loads(Path(__file__).with_name("config.toml").read_text())
# The oracle's own crate, and those that have its constraints and the constants of its arithmetic.
CRATES = ["oracle", "protocol", "common"]


@dataclass(frozen=True)
class Function:
    number: int
    file: str
    name: str
    return_type: str
    # Where its statements stand in the file.
    body: tuple[int, int]

    @property
    def is_left_out(self) -> bool:
        return self.name in CONFIG["left_out"].get(within_crate(self.file), [])


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    # Outlasts edits elsewhere: the file, the change, and the rest of the line from there on.
    description: str
    file: str
    # What it makes of its function's statements. A constant's mutant changes each function that uses it.
    bodies: dict[Function, str]


def within_crate(file: str) -> str:
    return file.partition("/src/")[2]


def read_sources(root: Path) -> dict[str, str]:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.rs", "*Cargo.*"]
    names = subprocess.check_output(listing, cwd=root, text=True).splitlines()
    return {name: (root / name).read_text(encoding="utf-8") for name in names if (root / name).exists()}


def ask_cargo_mutants(sources: dict[str, str], tools: Path) -> list[dict[str, Any]]:
    # This does nothing if that version is there already.
    install = ["cargo", "install", "--quiet", "--debug", "--locked", f"cargo-mutants@{VERSION}"]
    subprocess.run([*install, f"--root={tools}"], check=True)
    command = [str(tools / "bin" / "cargo-mutants"), "mutants", "--list", "--json"]
    command += [f"--package=logitmus-{it}" for it in CRATES] + [f"--file={it}" for it in CONFIG["files"]]
    with TemporaryDirectory() as copy:
        for name, source in sources.items():
            Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
            # It passes over every method named `new`, and some of ours compute.
            Path(copy, name).write_text(source.replace("fn new(", "fn NEW("), encoding="utf-8")
        listed = subprocess.check_output(command, cwd=copy, text=True)
    return list(json.loads(listed.replace("::NEW", "::new")))


def offsets(source: str, span: dict[str, Any]) -> tuple[int, int]:
    lines = source.splitlines(keepends=True)
    start, end = (
        sum(map(len, lines[: span[it]["line"] - 1])) + span[it]["column"] - 1 for it in ("start", "end")
    )
    return start, end


def describe_function(number: int, file: str, source: str, listed: dict[str, Any]) -> Function:
    first, last = offsets(source, listed["span"])
    # Without generics and traits: `<impl Contender for Claimant<'_>>::ends` becomes `Claimant::ends`.
    name = re.sub("^<impl .* for |<.*>|>", "", listed["function_name"])
    return Function(number, file, name, listed["return_type"], (source.index("{\n", first) + 1, last - 1))


def list_mutants(sources: dict[str, str], tools: Path) -> tuple[list[Function], list[Mutant]]:
    """Every function, and the mutants of those that are not left out."""
    listed = ask_cargo_mutants(sources, tools)
    functions: dict[tuple[str, str], Function] = {}
    for file, function in ((it["file"], it["function"]) for it in listed if it["function"]):
        if (file, str(function)) not in functions:
            functions[file, str(function)] = describe_function(len(functions), file, sources[file], function)
    found = {(within_crate(it.file), it.name) for it in functions.values()}
    if gone := {(file, name) for file, names in CONFIG["left_out"].items() for name in names} - found:
        sys.exit(f"config.toml leaves out functions that do not exist: {sorted(gone)}")

    mutants = []
    for number, it in enumerate(listed, 1):
        file, source = it["file"], sources[it["file"]]
        start, end = offsets(source, it["span"])
        change, rest_of_line = f"{it['replacement']} ", source[start:].partition("\n")[0]
        if function := functions.get((file, str(it["function"]))):
            bodies = {function: source[function.body[0] : start] + change + source[end : function.body[1]]}
        else:
            head = source[source.rindex("const ", 0, start) : start]
            constant, name = (
                head + change + source[end : source.index(";", end) + 1],
                re.split("[ :]", head)[1],
            )
            users = {user: sources[user.file][slice(*user.body)] for user in functions.values()}
            bodies = {
                user: constant + body for user, body in users.items() if re.search(rf"\b{name}\b", body)
            }
        if bodies := {function: body for function, body in bodies.items() if not function.is_left_out}:
            description = f"{within_crate(file)}: {it['name'].split(': ', 1)[1]}, at {rest_of_line}"
            mutants.append(Mutant(number, it["name"], description, file, bodies))
    return list(functions.values()), mutants
