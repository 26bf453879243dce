"""Builds one server that holds every mutant which compiles.

A function begins with a match on LOGITMUS_MUTANT. Each arm returns from a copy of the body that has one
mutation, and the original body follows. A mutant of a constant cannot be switched: it is on in every build
that is given it.
"""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VERSION = "27.1.0"

# Overflow wraps, as in a release: a mutant must be caught by a case, not by the compiler's checks.
PROFILE = """
[profile.mutants]
inherits = "dev"
opt-level = 1
debug-assertions = false
overflow-checks = false
lto = "off"
"""

# The oracle's own crate, and those that have its constraints and the constants of its arithmetic.
CRATES = ["oracle", "protocol", "common"]

# The arms of a function that returns `impl Iterator` differ in type, so Either joins them. An arm
# with the wrong items fails at `items`, and so is the one that the error points to.
SWITCH = """
static MUTANT: std::sync::LazyLock<u32> =
    std::sync::LazyLock::new(|| std::env::var("LOGITMUS_MUTANT").map_or(0, |it| it.parse().unwrap()));

fn items<T, I: Iterator<Item = T>>(iterator: I) -> I { iterator }

enum Either<L, R> { Left(L), Right(R) }

impl<L: Iterator, R: Iterator<Item = L::Item>> Iterator for Either<L, R> {
    type Item = L::Item;
    fn next(&mut self) -> Option<L::Item> {
        match self { Self::Left(it) => it.next(), Self::Right(it) => it.next() }
    }
}
"""


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    # Outlasts edits elsewhere: the file, the change, and the rest of the line from there on.
    description: str
    file: str
    is_in_function: bool
    # Where the statements of its function stand in the file, and what it makes of them. Outside a function,
    # these are the change alone.
    body: tuple[int, int]
    mutated_body: str
    # The type of the items, if the function returns `impl Iterator`.
    item: str | None
    # The function returns an `impl Fn` of one argument.
    returns_closure: bool

    @property
    def module(self) -> str:
        return Path(self.file).parts[2].removesuffix(".rs")


def offsets(source: str, span: dict[str, Any]) -> tuple[int, int]:
    lines = source.splitlines(keepends=True)
    start, end = (
        sum(map(len, lines[: span[it]["line"] - 1])) + span[it]["column"] - 1 for it in ("start", "end")
    )
    return start, end


def list_mutants(root: Path, config: Path, tools: Path) -> list[Mutant]:
    # This does nothing if that version is there already.
    install = ["cargo", "install", "--quiet", "--debug", "--locked", f"cargo-mutants@{VERSION}"]
    subprocess.run([*install, f"--root={tools}"], check=True)
    command = [str(tools / "bin" / "cargo-mutants"), "mutants", "--list", "--json", f"--config={config}"]
    listed = json.loads(
        subprocess.check_output([*command, *(f"--package=logitmus-{it}" for it in CRATES)], cwd=root)
    )
    # One kind of mutant replaces a whole body, and so says where that is.
    bodies = {(it["file"], str(it["function"])): it["span"] for it in listed if it["genre"] == "FnValue"}
    mutants = []
    for number, it in enumerate(listed, 1):
        file, function = it["file"], it["function"]
        source = (root / file).read_text(encoding="utf-8")
        start, end = offsets(source, it["span"])
        returns_closure = bool(function) and function["return_type"].startswith("-> impl Fn(")
        if returns_closure:
            # No value can stand for a closure, so no mutant says where this body is.
            first, last = offsets(source, function["span"])
            body = (source.index("{\n", first) + 1, last - 1)
        else:
            body = offsets(source, bodies[file, str(function)]) if function else (start, end)
        change, rest_of_line = it["name"].split(": ", 1)[1], source[start:].partition("\n")[0]
        iterator = function and re.fullmatch("-> impl Iterator<Item =(.+)>", function["return_type"])
        mutant = Mutant(
            number=number,
            name=it["name"],
            description=f"{file.partition('/src/')[2]}: {change}, at {rest_of_line}",
            file=file,
            is_in_function=bool(function),
            body=body,
            mutated_body=f"{source[body[0] : start]}{it['replacement']} {source[end : body[1]]}",
            item=iterator[1] if iterator else None,
            returns_closure=returns_closure,
        )
        mutants.append(mutant)
    return mutants


def weave(source: str, mutants: list[Mutant]) -> Iterator[tuple[str, Mutant | None]]:
    """The pieces of a file, each with the mutant that it belongs to."""
    position = 0
    for start, end in sorted({mutant.body for mutant in mutants}):
        yield source[position:start], None
        position = end
        here = [mutant for mutant in mutants if mutant.body == (start, end)]
        if not here[0].is_in_function:
            yield here[0].mutated_body + "\n", here[0]
            continue
        # Each closure has a type of its own, so one around them all makes and calls the one that is chosen.
        opening, call, closing = ("move |it| {", "(it)", "}") if here[0].returns_closure else ("", "", "")
        yield f"{opening}match *crate::MUTANT {{\n", None
        before, after = "", ""
        for mutant in here:
            value = f"({{ {mutant.mutated_body} }}){call}"
            if mutant.item:
                value = f"{before}crate::Either::Left(crate::items::<{mutant.item}, _>({value})){after}"
                before, after = before + "crate::Either::Right(", after + ")"
            yield f"{mutant.number} => return {value},\n", mutant
        yield f"_ => {{}} }};\n{before}({{ {source[start:end]} }}){call}{after}{closing}", None
    yield source[position:], None


def write_if_changed(path: Path, text: str) -> None:
    """Cargo goes by dates."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def build_server(mutants: list[Mutant], root: Path, tree: Path) -> tuple[dict[str, str], dict[int, str]]:
    """Builds in `tree`. Gives the path of each test, and the error of each mutant that was left out."""
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.rs", "*Cargo.*"]
    names = subprocess.check_output(listing, cwd=root, text=True).splitlines()
    sources = {name: (root / name).read_text(encoding="utf-8") for name in names if (root / name).exists()}
    for library in (f"{crate}/src/lib.rs" for crate in CRATES):
        sources[library] = f"#![allow(warnings)]\n{sources[library]}{SWITCH}"
    sources[".cargo/config.toml"] = PROFILE
    build = ["cargo", "test", "--no-run", "--locked", "--quiet", "--profile=mutants", "--message-format=json"]
    build += [
        "--package=logitmus-oracle",
        "--test=mutants",
        "--test=latitude",
        f"--target-dir={tree / 'target'}",
    ]
    unviable: dict[int, str] = {}
    # One error may hide another, so this takes a few rounds.
    while True:
        owners: dict[str, list[Mutant | None]] = defaultdict(list)
        for name, source in sources.items():
            pieces = list(
                weave(source, [it for it in mutants if it.file == name and it.number not in unviable])
            )
            owners[name] = [mutant for text, mutant in pieces for _ in range(text.count("\n"))]
            write_if_changed(tree / name, "".join(text for text, _ in pieces))
        environment = os.environ | {"CARGO_INCREMENTAL": "1"}
        run = subprocess.run(build, cwd=tree, env=environment, capture_output=True, text=True)
        records = [json.loads(line) for line in run.stdout.splitlines()]
        if run.returncode == 0:
            return {
                it["target"]["name"]: it["executable"] for it in records if it.get("executable")
            }, unviable
        errors = [it["message"] for it in records if it.get("message", {}).get("level") == "error"]
        known = len(unviable)
        for error in errors:
            for span in (span for span in error["spans"] if span["is_primary"]):
                while span["expansion"]:
                    span = span["expansion"]["span"]
                if span["file_name"] in owners and (
                    owner := owners[span["file_name"]][span["line_start"] - 1]
                ):
                    unviable[owner.number] = error["message"]
        if len(unviable) == known:
            sys.exit("".join(error["rendered"] for error in errors) + run.stderr)
        print(f"{len(unviable)} mutants do not compile.", flush=True)
