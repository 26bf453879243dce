"""Closes the gaps between Triton 3.9's interpreter and its compiler, which the engines' kernels fall into.

With `TRITON_INTERPRET=1`, Triton runs a kernel's own source with NumPy. That tests the kernel's logic, but
neither races nor a GPU's rounding.
"""

import functools
from collections.abc import Iterator
from typing import Any


@functools.cache
def mend() -> None:
    """Call it after `TRITON_INTERPRET=1` is set, and before a kernel runs. A second call does nothing."""
    _type_comparisons()
    _type_loop_variables()
    _add_log1p()


def _type_comparisons() -> None:
    """The interpreter gives `a < b` the type of `a`, so a scalar one is no mask once it is broadcast."""
    from triton import language
    from triton.runtime.interpreter import InterpreterBuilder

    untyped = InterpreterBuilder.binary_op

    def binary_op(*arguments: Any) -> Any:
        handle = untyped(*arguments)
        if handle.data.dtype == bool:
            handle.dtype = language.int1
        return handle

    InterpreterBuilder.binary_op = binary_op


def _type_loop_variables() -> None:
    """The variable of a `tl.range` loop is a tensor in compiled code, but an `int` in the interpreter."""
    from triton import language
    from triton.runtime import interpreter

    class Index(int):
        def to(self, dtype: Any) -> Any:
            return language.full((), int(self), dtype)

    def indices(start: Any, stop: Any = None, step: Any = None, **_hints: Any) -> Iterator[Index]:
        if stop is None:
            start, stop = 0, start
        return map(Index, range(start, stop, 1 if step is None else step))

    install = interpreter._patch_lang_core

    def install_with_indices(module: Any, scope: Any) -> None:
        install(module, scope)
        scope.set_attr(module, "range", indices)

    interpreter._patch_lang_core = install_with_indices


def _add_log1p() -> None:
    """The interpreter has none of libdevice's functions."""
    import numpy as np
    from triton import language
    from triton.language.extra import libdevice
    from triton.runtime.interpreter import InterpreterBuilder, interpreter_builder

    InterpreterBuilder.create_log1p = lambda builder, handle: builder.unary_op(handle, np.log1p)
    libdevice.log1p = lambda x: language.tensor(interpreter_builder.create_log1p(x.handle), x.type)
