"""`executorch::extension::llm::Sampler`, called through the symbols that the runner's library exports."""

import ctypes

import torch

from logitmus import Json, Unsupported

from .library import library

KINDS = ["temperature", "top_k", "top_p"]
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


class _Sampler(ctypes.Structure):
    _fields_ = (
        ("vocab_size", ctypes.c_int32),
        ("inverse_temperature", ctypes.c_float),
        ("top_p", ctypes.c_float),
        ("top_k", ctypes.c_int32),
        ("state", ctypes.c_uint64),
        ("scratch", ctypes.c_void_p * 3),
    )


_CLASS = "_ZN10executorch9extension3llm7Sampler"
_POINTER = ctypes.POINTER(_Sampler)
_construct = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_int32, *[ctypes.c_float] * 2, ctypes.c_uint64)(
    (f"{_CLASS}C1Eiffy", library)
)
_SAMPLE = {
    dtype: ctypes.CFUNCTYPE(ctypes.c_int32, _POINTER, ctypes.c_void_p)(
        (f"{_CLASS}6sampleI{name}EEiPT_", library)
    )
    for dtype, name in [
        (torch.float32, "f"),
        (torch.float16, "N3c104HalfE"),
        (torch.bfloat16, "N3c108BFloat16E"),
    ]
}

# A top-k commutes with a temperature.
_CHAINS = [
    *([], ["temperature"], ["top_k"], ["top_p"]),
    *(["temperature", "top_k"], ["top_k", "temperature"], ["temperature", "top_p"]),
]


def settings(chain: list[Json], is_greedy: bool) -> Json:
    """A chain as the arguments of `sample`."""
    given: Json = {spec["kind"]: spec.get("value", spec.get("k", spec.get("p"))) for spec in chain}
    if [spec["kind"] for spec in chain] not in _CHAINS:
        raise Unsupported("processors", "the sampler applies a temperature, and then either top-k or top-p")
    if 0 in given.values():
        raise Unsupported("processors", "the sampler gives a value of 0 a meaning of its own")
    if is_greedy and "temperature" in given:
        raise Unsupported("processors", "greedy decoding is itself a temperature of 0")
    if given.get("top_k", 0) >= 2**31:
        raise Unsupported("processors", "the sampler's k has 31 bits")
    return {"temperature": 0.0 if is_greedy else 1.0, "top_k": 0, "top_p": 1.0} | given


def sample(
    row: torch.Tensor, count: int, seed: int, temperature: float, top_k: int, top_p: float
) -> list[int]:
    """The first `count` tokens of a new sampler."""
    sampler = _Sampler()
    _construct(sampler, len(row), temperature, top_p, seed)
    # The setter is inline, and so has no symbol.
    sampler.top_k = top_k
    # The sampler turns the logits into probabilities in place.
    copies = (row.clone() for _ in range(count))
    return [_SAMPLE[row.dtype](sampler, copy.data_ptr()) for copy in copies]


def seed_that_draws(draw: float) -> int:
    """The seed whose first random number is `draw`, rounded down to the generator's 24 bits.

    The generator is xorshift64*, and each of its steps can be undone.
    """
    mask = 2**64 - 1
    # The low bit is not part of the number. It keeps the state from being 0.
    state = (int(draw * 2**24) << 40 | 1) * pow(0x2545F4914F6CDD1D, -1, 2**64) & mask
    for shift in (27, -25, 12):
        mixed = state
        for _ in range(64 // abs(shift)):
            state = mixed ^ (state >> shift if shift > 0 else state << -shift & mask)
    return state
