"""A `.pte` program of one operator, whose kernel is the script.

The program is written from ExecuTorch's schema, which takes milliseconds where `torch.export` takes seconds.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitmus import Script

from .library import library
from .writer import schema, serialized


def program(vocab_size: int, eos: Sequence[int], context_length: int) -> bytes:
    """`forward(tokens, position)`, and the constant methods from which the runner reads its settings."""
    tensors = [
        _tensor(schema.ScalarType.LONG, [1, context_length], shape=schema.TensorShapeDynamism.DYNAMIC_BOUND),
        _tensor(schema.ScalarType.LONG, [1]),
        _tensor(schema.ScalarType.FLOAT, [1, vocab_size], schema.AllocationDetails(1, 0, 0)),
    ]
    forward = _method("forward", tensors)
    forward.inputs, forward.outputs = [0, 1], [2]
    forward.operators = [schema.Operator("logitmus::script", "out")]
    forward.chains[0].instructions = [schema.Instruction(schema.KernelCall(0, [0, 1, 2]))]
    forward.non_const_buffer_sizes = [0, 4 * vocab_size]
    methods = [
        forward,
        _method("get_max_seq_len", [schema.Int(context_length)]),
        _method("get_max_context_len", [schema.Int(context_length)]),
        _method("get_eos_ids", [schema.Int(token) for token in eos]),
        _method("use_kv_cache", [schema.Bool(True)]),
        _method("enable_dynamic_shape", [schema.Bool(True)]),
    ]
    whole = schema.Program(0, methods, [schema.Buffer(b"")], [], [], schema.SubsegmentOffsets(0, []))
    return serialized(whole)


def _tensor(
    scalar: Any, sizes: list[int], place: Any = None, shape: Any = schema.TensorShapeDynamism.STATIC
) -> Any:
    return schema.Tensor(scalar, 0, sizes, list(range(len(sizes))), False, 0, 0, place, shape)


def _method(name: str, values: list[Any]) -> Any:
    """A method that returns its values."""
    return schema.ExecutionPlan(
        name=name,
        container_meta_type=schema.ContainerMetadata("", ""),
        values=[schema.EValue(value) for value in values],
        inputs=[],
        outputs=list(range(len(values))),
        chains=[schema.Chain([], [], [], None)],
        operators=[],
        delegates=[],
        non_const_buffer_sizes=[0],
    )


class _TensorImpl(ctypes.Structure):
    """The first fields of the runtime's class. An `EValue` that is a tensor begins with a pointer to one."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("sizes", "dim_order", "strides", "data")),
        *((name, ctypes.c_ssize_t) for name in ("dim", "numel")),
    )


_VALUE = ctypes.POINTER(ctypes.POINTER(_TensorImpl))
# (context, arguments, their number)
_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.POINTER(_VALUE), ctypes.c_size_t)


class _Registration(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("key", ctypes.c_char_p), ("function", _FUNCTION))


class _Kernel:
    """Keeps token ids as a model keeps its KV cache: at the position that the runner names."""

    def __init__(self) -> None:
        self._script: Script | None = None
        self._cache: list[int] = []
        # An exception cannot pass through the runtime, so the caller has to look here.
        self.failure: Exception | None = None
        self._registration = _Registration(b"logitmus::script.out", None, _FUNCTION(self._run))
        register = library["_ZN10executorch7runtime16register_kernelsENS0_4SpanIKNS0_6KernelEEE"]
        if register(ctypes.byref(self._registration), ctypes.c_size_t(1)) != 0:
            raise RuntimeError("ExecuTorch did not take the script's kernel")

    def load(self, script: Script, context_length: int) -> None:
        self._script, self._cache, self.failure = script, [0] * context_length, None

    def _run(self, _context: int, arguments: Any, _count: int) -> None:
        try:
            assert self._script is not None
            tokens, position = (_view(arguments[index], ctypes.c_int64) for index in (0, 1))
            end = position[0] + len(tokens)
            # A prompt may be spelled with the ids' second copies.
            self._cache[position[0] : end] = (tokens % self._script.vocab_size).tolist()
            logits = _view(arguments[2], ctypes.c_float)
            logits[:] = -np.inf
            logits[: self._script.vocab_size] = self._script.logits(self._cache[:end])
        except Exception as failure:
            self.failure = failure


def _view(value: Any, element: Any) -> NDArray[Any]:
    tensor = value[0][0]
    return np.ctypeslib.as_array(ctypes.cast(tensor.data, ctypes.POINTER(element)), (tensor.numel,))


kernel = _Kernel()
