"""llguidance and xgrammar under grammars and JSON Schemas, on the inputs that `logitmus bench` saved."""

import contextlib
import json
import multiprocessing
import random
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

import llguidance
import numpy as np
import xgrammar
from numpy.typing import NDArray

from .calls import timed

Json = dict[str, Any]
Round = Callable[[], list[float]]
# Writes a mask, and then says whether it accepts the token.
Step = Callable[[int], bool]

# xgrammar takes seconds over some schemas. Only those that a peer reaches in this CPU time count.
SECONDS_FOR_SCHEMAS = 20

# The language of the benchmark's grammar, with strings, numbers and blanks as lexemes.
JSON_IN_LARK = r"""
start: value
value: object | array | STRING | NUMBER | "true" | "false" | "null"
object: "{" BLANKS? (member ("," BLANKS? member)*)? "}"
member: STRING BLANKS? ":" BLANKS? value BLANKS?
array: "[" BLANKS? (value BLANKS? ("," BLANKS? value BLANKS?)*)? "]"
STRING: /"([^"\\\x00-\x1F]|\\(["\\\/bfnrt]|u[0-9a-fA-F]{4}))*"/
NUMBER: /-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?/
BLANKS: /[ \t\r\n]+/
"""
# Otherwise a mask holds one token where the text is forced.
NO_FORCING = '%llguidance {"no_forcing": true}\n'


class _Tokens:
    """What `TokenizerWrapper` reads. Nothing is forced, so no text needs a good split."""

    bos_token_id = None

    def __init__(self, tokens: list[bytes], eos: list[int]) -> None:
        self.tokens, self.special_token_ids, self.eos_token_id = tokens, eos, eos[0]
        self._ids = {spelling[0]: token for token, spelling in enumerate(tokens) if len(spelling) == 1}

    def __call__(self, text: bytes) -> list[int]:
        return [self._ids[byte] for byte in text]


def llguidance_round(inputs: Json, expected: NDArray[np.uint32]) -> tuple[Round, Json]:
    """One tree, depth first, by `consume_token` and `rollback`: it has no call for a tree."""
    tokens = [bytes.fromhex(spelling) for spelling in inputs["vocabulary"]]
    started = time.perf_counter()
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Tokens(tokens, inputs["eos"])))
    matcher = llguidance.LLMatcher(tokenizer, NO_FORCING + JSON_IN_LARK)
    compile_time = time.perf_counter() - started
    if not matcher.consume_tokens(inputs["prefixes"][0]):
        raise ValueError(f"llguidance refuses a prefix: {matcher.get_error()}")
    masks = np.zeros_like(expected).reshape(len(inputs["draft_tokens"]), -1)

    def calls_below(node: int) -> Iterator[tuple[Callable[..., Any], tuple[int, ...]]]:
        yield matcher.unsafe_compute_mask_ptr, (masks[node].ctypes.data, masks[node].nbytes)
        child = inputs["next_token"][node]
        while child != -1:
            yield matcher.consume_token, (inputs["draft_tokens"][child],)
            yield from calls_below(child)
            yield matcher.rollback, (1,)
            child = inputs["next_sibling"][child]

    calls = list(calls_below(0))

    traverse = timed(calls)
    [first_call] = traverse()
    if (masks.ravel() != expected).any():
        raise ValueError("llguidance's masks are not the oracle's")
    return traverse, {"compile_us": compile_time * 1e6, "first_call_us": first_call * 1e6}


def _llguidance(inputs: Json, tokenizer_file: str) -> Callable[[Json], Callable[[], Step]]:
    """With the real tokenizer, so that it forces text as it does in a server."""
    tokenizer = llguidance.LLTokenizer(tokenizer_file, eos_token=inputs["eos"][0])
    mask = np.zeros(-(-tokenizer.vocab_size // 32), np.uint32)

    def compile_schema(schema: Json) -> Callable[[], Step]:
        compact = llguidance.LLMatcher.grammar_from_json_schema(schema, {"whitespace_flexible": False})
        matcher = llguidance.LLMatcher(tokenizer, compact, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())

        def start() -> Step:
            # Unlike a copy, a matcher that is reset keeps all that its lexer has built.
            matcher.reset()
            address, size = mask.ctypes.data, mask.nbytes

            def step(token: int) -> bool:
                matcher.unsafe_compute_mask_ptr(address, size)
                return bool(matcher.consume_token(token))

            return step

        return start

    return compile_schema


def _xgrammar(inputs: Json, _: str) -> Callable[[Json], Callable[[], Step]]:
    tokens = [bytes.fromhex(spelling) for spelling in inputs["vocabulary"]]
    compiler = xgrammar.GrammarCompiler(
        xgrammar.TokenizerInfo(tokens, stop_token_ids=inputs["eos"]), max_threads=1
    )
    mask = xgrammar.allocate_token_bitmask(1, len(tokens))

    def compile_schema(schema: Json) -> Callable[[], Step]:
        grammar = compiler.compile_json_schema(
            json.dumps(schema), any_whitespace=False, separators=(",", ":"), strict_mode=False
        )

        def start() -> Step:
            matcher = xgrammar.GrammarMatcher(grammar)

            def step(token: int) -> bool:
                matcher.fill_next_token_bitmask(mask)
                return bool(matcher.accept_token(token))

            return step

        return start

    return compile_schema


def _time_job(compile_schema: Callable[[Json], Callable[[], Step]], job: Json) -> Json | None:
    """None if the peer refuses the schema or an instance."""
    started = time.thread_time()
    try:
        start = compile_schema(job["constraint"]["schema"])
    except (RuntimeError, ValueError):
        return None
    times: Json = {"compile_us": (time.thread_time() - started) * 1e6, "masks_us": []}
    for instance in job["instances"]:
        step = start()
        for token in instance:
            started = time.thread_time()
            is_accepted = step(token)
            times["masks_us"].append((time.thread_time() - started) * 1e6)
            if not is_accepted:
                return None
    return times


def _summary(jobs: list[Json]) -> Json:
    masks = sorted(time for job in jobs for time in job["masks_us"])
    if not masks:
        raise ValueError("a peer took no schema with an instance")
    compile_us = sum(job["compile_us"] for job in jobs)
    return {
        "median_us": compile_us + sum(masks),
        "compile_us": compile_us,
        "mask_p99_us": masks[len(masks) * 99 // 100],
    }


def schemas(peer: str, inputs: Json, tokenizer_file: str) -> Json:
    """A peer's times, and ours for the same schemas. It has a process of its own, to be stopped."""
    jobs = random.Random(0).sample(inputs["jobs"], len(inputs["jobs"]))
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def work() -> None:
        compile_schema = {"llguidance": _llguidance, "xgrammar": _xgrammar}[peer](inputs, tokenizer_file)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_SCHEMAS)
        for job in jobs:
            sender.send(_time_job(compile_schema, job))

    process = context.Process(target=work)
    process.start()
    sender.close()
    theirs: list[Json | None] = []
    with contextlib.suppress(EOFError):
        while True:
            theirs.append(receiver.recv())
    process.join()
    if process.exitcode not in (0, -signal.SIGPROF):
        raise ValueError(f"{peer} ended with status {process.exitcode} after {len(theirs)} schemas")
    both = [(own, other) for own, other in zip(jobs, theirs, strict=False) if other]
    counts = {"schemas": len(both), "reached": len(theirs), "offered": len(jobs)}
    return _summary([other for _, other in both]) | counts | {"ours": _summary([own for own, _ in both])}
