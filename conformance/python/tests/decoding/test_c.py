"""Seeded searches through the C library equal the oracle. scripts/c-check tests the other calls."""

import ctypes as c
import json
import random
import re
from pathlib import Path

import arrays
import numpy as np
import pytest
from test_agreement import EOS, KINDS, SIZE, SPELLINGS, draw_search, expected_of

from logitmus import Script

LIBRARY = Path(__file__).parents[4] / "target/debug/liblogitmus_c.so"
OUTPUTS = np.dtype([("rows", "u8"), ("tokens", "u8"), ("parents", "u8")])
HYPOTHESIS = np.dtype([("tokens", "u8"), ("length", "u8"), ("score", "f4"), ("finish", "u4")])
NO_ALLOWED_TOKEN = 4


def read(address, dtype, count):
    return np.frombuffer(c.string_at(address, np.dtype(dtype).itemsize * count), dtype).tolist()


class Library:
    def __init__(self):
        self.raw = c.CDLL(LIBRARY)
        self.raw.logitmus_error_message.restype = c.c_char_p
        self.raw.logitmus_beam_stepper_outputs.restype = c.c_void_p

    def call(self, name, *arguments):
        def pointer(it):
            if isinstance(it, str):
                return it.encode()
            return c.c_void_p(it.ctypes.data if isinstance(it, np.ndarray) else it)

        return getattr(self.raw, f"logitmus_{name}")(*map(pointer, arguments))

    def give(self, name, *arguments):
        out = np.zeros(1, np.uint64)
        assert self.call(name, *arguments, out) == 0, self.raw.logitmus_error_message()
        return out.item()


def end_to_end(lists, dtype):
    return np.array([it for each in lists for it in each], dtype), np.array(
        [len(it) for it in lists], np.uintp
    )


@pytest.fixture(scope="module")
def library():
    """The library, and the driver of its own copy of the emulator."""

    def emulators():
        return set(re.findall(r"/.*logitmus-emulator-\w+\.so", Path("/proc/self/maps").read_text()))

    arrays.driver()
    library, others = Library(), emulators()
    config = library.give("beam_config_new", 1, 1, 1, 0, 0)
    library.give("beam_stepper_new", config, *end_to_end([[0]], np.uint32), 1, "emulator")
    [own] = emulators() - others
    return library, c.CDLL(own)


def search(library, place, request, dtype):
    spellings = end_to_end([bytes.fromhex(it) for it in SPELLINGS], np.uint8)
    vocabulary = library.give("vocabulary_new", SIZE, *spellings, np.array(EOS, np.uint32), len(EOS))
    spec, width, prompts = request.get("constraint"), request["beam_width"], request["prompts"]
    constraint = library.give("constraint_compile", json.dumps(spec), vocabulary) if spec else 0
    config = library.give("beam_config_new", SIZE, width, request["max_new_tokens"], constraint, vocabulary)
    for name in request.keys() - {
        "op",
        "model",
        "vocabulary",
        "constraint",
        "beam_width",
        "max_new_tokens",
        "prompts",
    }:
        assert library.call("beam_config_set", config, name, json.dumps(request[name])) == 0
    stepper = library.give(
        "beam_stepper_new", config, *end_to_end(prompts, np.uint32), len(prompts), place.device
    )
    [(rows, tokens, parents)] = read(library.call("beam_stepper_outputs", stepper), OUTPUTS, 1)

    script, histories = Script(request["model"]), [prompts[row // width] for row in range(rows)]
    while not library.give("beam_stepper_is_done", stepper, place.stream):
        logits = place.put(arrays.stored(np.array([script.logits(it) for it in histories]), dtype))
        code = ["f4", "f2", "bf16"].index(dtype)
        assert library.call("beam_stepper_step", stepper, logits, code, rows, SIZE, SIZE, place.stream) == 0
        links = zip(read(parents, "u4", rows), read(tokens, "u4", rows), strict=True)
        histories = [[*histories[parent], token] for parent, token in links]

    results, outputs = library.give("beam_stepper_results", stepper, place.stream), []
    for prompt in range(len(prompts)):
        if library.call("results_count", results, prompt, np.zeros(1, np.uintp)) == NO_ALLOWED_TOKEN:
            return "no_allowed_token"
        ranks = range(library.give("results_count", results, prompt))
        found = [read(library.give("results_get", results, prompt, rank), HYPOTHESIS, 1)[0] for rank in ranks]
        outputs.append(
            [
                (read(at, "u4", length), score, ["eos", "stop", "length"][why])
                for at, length, score, why in found
            ]
        )
    return outputs


@pytest.mark.parametrize("dtype", ["f4", "f2", "bf16"])
@pytest.mark.parametrize("device", ["cpu", "emulator"])
def test_beam_search(oracle, library, monkeypatch, device, dtype):
    monkeypatch.setattr(arrays, "driver", lambda: library[1])
    rng, place = random.Random(device + dtype), arrays.Place(device)
    requests = [draw_search(rng, kind)[0] for kind in [None, *KINDS]]
    for request, reply in zip(requests, oracle(requests), strict=True):
        assert search(library[0], place, request, dtype) == expected_of(reply), request
