"""Builds one server that holds every mutant which compiles.

A function counts its calls, and then matches on LOGITMUS_MUTANT. Each arm returns from a copy of the
body that has one mutation, and the original body follows.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from listing import CRATES, Function, Mutant

# Overflow wraps, as in a release: a mutant must be caught by a case, not by the compiler's checks.
CARGO_CONFIG = """
[build]
rustflags = ["-Ctarget-cpu=native"]

[profile.mutants]
inherits = "dev"
opt-level = 1
debug-assertions = false
overflow-checks = false
lto = "off"
"""

# The arms of a function that returns `impl Iterator` differ in type, so Either joins them. An arm
# with the wrong items fails at `items`, and so is the one that the error points to.
SWITCH = """
pub mod woven {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    static CALLS: [AtomicU64; 512] = [const { AtomicU64::new(0) }; 512];
    static MUTANT: std::sync::LazyLock<u32> =
        std::sync::LazyLock::new(|| std::env::var("LOGITMUS_MUTANT").map_or(0, |it| it.parse().unwrap()));

    #[inline(always)]
    pub fn enter(function: usize) -> u32 {
        CALLS[function].store(CALLS[function].load(Relaxed) + 1, Relaxed);
        *MUTANT
    }

    pub fn calls() -> Vec<u64> { CALLS.iter().map(|it| it.swap(0, Relaxed)).collect() }

    pub fn items<T, I: Iterator<Item = T>>(iterator: I) -> I { iterator }

    #[derive(Clone)]
    pub enum Either<L, R> { Left(L), Right(R) }

    impl<L: Iterator, R: Iterator<Item = L::Item>> Iterator for Either<L, R> {
        type Item = L::Item;
        #[inline(always)]
        fn next(&mut self) -> Option<L::Item> {
            match self { Self::Left(it) => it.next(), Self::Right(it) => it.next() }
        }
    }
}
"""

Piece = tuple[str, Mutant | None]


def switch(function: Function, original: str, mutants: list[Mutant]) -> Iterator[Piece]:
    """The new body of a function."""
    opening, call, closing = "", "", ""
    # Each closure has a type of its own, so one around them all makes and calls the one that is chosen.
    if closure := re.match(r"-> impl Fn\((.*?)\)", function.return_type):
        arguments = ", ".join(f"it{index}" for index in range(closure[1].count(",") + 1))
        opening, call, closing = f"move |{arguments}| {{", f"({arguments})", "}"
    iterator = re.match("-> impl Iterator<Item =(.+)>", function.return_type)
    yield f"{opening}match crate::woven::enter({function.number}) {{\n", None
    before, after = "", ""
    for mutant in mutants:
        value = f"({{ {mutant.bodies[function]} }}){call}"
        if iterator:
            value = (
                f"{before}crate::woven::Either::Left(crate::woven::items::<{iterator[1]}, _>({value})){after}"
            )
            before, after = before + "crate::woven::Either::Right(", after + ")"
        yield f"{mutant.number} => return {value},\n", mutant
    yield f"_ => {{}} }};\n{before}({{ {original} }}){call}{after}{closing}", None


def weave(source: str, functions: list[Function], mutants: list[Mutant]) -> Iterator[Piece]:
    """The pieces of a file, each with the mutant that it belongs to."""
    position = 0
    for function in sorted(functions, key=lambda it: it.body):
        start, end = function.body
        yield source[position:start], None
        yield from switch(function, source[start:end], [it for it in mutants if function in it.bodies])
        position = end
    yield source[position:], None


def prepared(sources: dict[str, str]) -> dict[str, str]:
    """The sources, with all that the switches need."""
    sources = sources | {".cargo/config.toml": CARGO_CONFIG}
    for crate in CRATES:
        module = SWITCH if crate == "protocol" else "use logitmus_protocol::woven;\n"
        sources[f"{crate}/src/lib.rs"] = "#![allow(warnings)]\n" + sources[f"{crate}/src/lib.rs"] + module
    server, manifest = "oracle/tests/mutants/main.rs", "oracle/Cargo.toml"
    sources[server] = sources[server].replace("Vec::<u64>::new()", "logitmus_protocol::woven::calls()")
    # The two tests need none of them.
    sources[manifest] = re.sub(r"\[dev-dependencies\]\n(.+\n)+", "", sources[manifest])
    return sources


def write_if_changed(path: Path, text: str) -> None:
    """Cargo goes by dates."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def build_server(
    sources: dict[str, str], functions: list[Function], mutants: list[Mutant], tree: Path
) -> tuple[dict[str, str], dict[int, str]]:
    """Builds in `tree`. Gives the path of each test, and the error of each mutant that was left out."""
    sources = prepared(sources)
    build = ["cargo", "test", "--no-run", "--quiet", "--profile=mutants", "--message-format=json"]
    build += ["--package=logitmus-oracle", "--test=mutants", "--test=latitude", "--target-dir=target"]
    unviable: dict[int, str] = {}
    # One error may hide another, so this takes a few rounds.
    while True:
        viable, owners = [it for it in mutants if it.number not in unviable], {}
        for name, source in sources.items():
            pieces = list(weave(source, [it for it in functions if it.file == name], viable))
            owners[name] = [mutant for text, mutant in pieces for _ in range(text.count("\n"))]
            write_if_changed(tree / name, "".join(text for text, _ in pieces))
        environment = os.environ | {"CARGO_INCREMENTAL": "1"}
        run = subprocess.run(build, cwd=tree, env=environment, capture_output=True, text=True)
        records = [json.loads(line) for line in run.stdout.splitlines()]
        if run.returncode == 0:
            tests = {it["target"]["name"]: it["executable"] for it in records if it.get("executable")}
            return tests, unviable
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
