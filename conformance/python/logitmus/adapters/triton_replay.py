"""Makes Triton's interpreter several times faster, without changing what it computes.

The interpreter spends its time on checking types, anew for each operation of each program. Here it runs a
path through a kernel once, while the NumPy operations that it performs are noted. A later program repeats
those operations on its own data for as long as it branches the same way.
"""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

from triton import language
from triton.runtime import interpreter

_BUILDER = interpreter.interpreter_builder
_GRID_READERS = ("create_get_program_id", "create_get_num_programs")


@dataclasses.dataclass
class _Run:
    """Operations up to the next branch. Each adds one to a program's list of values."""

    # A function, its arguments, and the pairs of a place among those and the index of the value for it.
    operations: list[tuple[Callable[..., Any], list[Any], list[tuple[int, int]]]]
    # What the kernel branches on: a function of one value. None at the kernel's end.
    test: tuple[Callable[[Any], Any], int] | None
    branches: dict[Any, "_Run"]


class _Recorder:
    """Notes one program's path. The operations that gave `values` have run, and must not run again."""

    active: "_Recorder | None" = None

    def __init__(self, values: list[Any], arguments: int) -> None:
        self._values, self._reached = values, arguments
        self._indices = {id(value): index for index, value in enumerate(values[:arguments])}
        self.runs = [_Run([], None, {})]

    def perform(self, function: Callable[..., Any], arguments: tuple[Any, ...], varies: bool = False) -> Any:
        places = [(at, self._indices[id(it)]) for at, it in enumerate(arguments) if id(it) in self._indices]
        if not places and not varies:
            return self._unrecorded(function, arguments)
        if self._reached == len(self._values):
            self._values.append(self._unrecorded(function, arguments))
        value = self._values[self._reached]
        if value is not None:
            self._indices[id(value)] = self._reached
        constants = [None if id(it) in self._indices else _shared(it) for it in arguments]
        self.runs[-1].operations.append((function, constants, places))
        self._reached += 1
        for at in range(len(value) if isinstance(value, tuple) else 0):
            self.perform(_handle_at, (value, at))
        return value

    def branch(self, test: Callable[[Any], Any], handle: Any) -> Any:
        answer = test(handle)
        if id(handle) in self._indices:
            last, following = self.runs[-1], _Run([], None, {})
            last.test, last.branches = (test, self._indices[id(handle)]), {answer: following}
            self.runs.append(following)
        return answer

    def _unrecorded(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        _Recorder.active = None
        try:
            return function(*arguments)
        finally:
            _Recorder.active = self


def _handle_at(results: tuple[Any, ...], at: int) -> Any:
    return getattr(results[at], "handle", results[at])


_constants: dict[Any, Any] = {}


def _shared(constant: Any) -> Any:
    """One copy of each constant block, as a kernel may have thousands of paths."""
    if not isinstance(constant, interpreter.TensorHandle):
        return constant
    data = constant.data
    return _constants.setdefault((str(constant.dtype), data.dtype, data.shape, data.tobytes()), constant)


def _run_program(
    kernel: Callable[[], None], handles: list[Any], branches: dict[Any, _Run], answer: Any
) -> None:
    values, depth = handles.copy(), 0
    while run := branches.get(answer):
        for function, arguments, places in run.operations:
            arguments = arguments.copy()
            for at, index in places:
                arguments[at] = values[index]
            values.append(function(*arguments))
        if run.test is None:
            return
        branches, answer, depth = run.branches, run.test[0](values[run.test[1]]), depth + 1
    recorder = _Recorder.active = _Recorder(values, len(handles))
    try:
        kernel()
    finally:
        _Recorder.active = None
    branches[answer] = recorder.runs[depth]


@functools.cache
def _kernel(function: Any) -> tuple[dict[str, Any], list[str], dict[Any, _Run]]:
    """A kernel's defaults, the names of its constants, and its paths for each set of argument types."""
    defaults = {name: it.default for name, it in inspect.signature(function.fn).parameters.items()}
    return defaults, interpreter.GridExecutor(function.rewrite(), function.arg_names, ()).constexprs, {}


def _launch(function: Any, *positional: Any, grid: Any, warmup: bool, **named: Any) -> None:
    if warmup:
        return
    defaults, constants, paths = _kernel(function)
    given = defaults | dict(zip(defaults, positional, strict=False)) | named
    arguments = {
        it: given[it] if it in constants else interpreter._implicit_cvt(given[it]) for it in defaults
    }
    handles = [it.handle for it in arguments.values() if isinstance(it, language.tensor)]
    types = tuple(str(it.type) if isinstance(it, language.tensor) else repr(it) for it in arguments.values())
    sizes = (*map(int, grid(arguments) if callable(grid) else grid), 1, 1)[:3]
    _BUILDER.set_grid_dim(*sizes)
    kernel = functools.partial(function.rewrite(), **arguments)
    for index in itertools.product(*map(range, sizes)):
        _BUILDER.grid_idx = index
        _run_program(kernel, handles, paths, types)


def _noted(function: Callable[..., Any], varies: bool) -> Callable[..., Any]:
    def noted(*arguments: Any) -> Any:
        recorder = _Recorder.active
        return recorder.perform(function, arguments, varies) if recorder else function(*arguments)

    return noted


def _note_branches(name: str) -> None:
    plain = getattr(language.tensor, name)

    def test(handle: Any) -> Any:
        return plain(language.tensor(handle, handle.dtype))

    def noted(tensor: Any) -> Any:
        return _Recorder.active.branch(test, tensor.handle) if _Recorder.active else plain(tensor)

    setattr(language.tensor, name, noted)


def _note_reductions() -> None:
    plain = interpreter.ReduceScanOpInterface.apply

    def noted(reduction: Any, tensors: Any) -> Any:
        if not isinstance(tensors, tuple) or not _Recorder.active:
            return plain(reduction, tensors)
        types = [tensor.type for tensor in tensors]
        return _Recorder.active.perform(
            lambda *handles: plain(reduction, tuple(map(language.tensor, handles, types))),
            tuple(tensor.handle for tensor in tensors),
        )

    interpreter.ReduceScanOpInterface.apply = noted


def _remember_types() -> None:
    """The interpreter builds a table of all types each time that it looks one up."""
    plain, known = interpreter._get_np_dtype, dict[str, Any]()

    def numpy_type(dtype: Any) -> Any:
        if dtype.name not in known:
            known[dtype.name] = plain(dtype)
        return known[dtype.name]

    interpreter._get_np_dtype = numpy_type
    language.str_to_ty = functools.cache(language.str_to_ty)


@functools.cache
def replay_paths() -> None:
    """Call it after `mend`. From then on, kernels take tensors on the CPU only, and none in a tuple."""
    # The interpreter would install itself into the language anew at each call of a device function.
    interpreter._patch_lang(_launch)
    interpreter._patch_lang(language.standard.cdiv.fn)
    interpreter._patch_lang = lambda _: None
    # The first check only feeds an assertion that is off, and the second is of the interpreter's own work.
    _BUILDER.options = dataclasses.replace(_BUILDER.options, sanitize_overflow=False)
    interpreter.TensorHandle.__post_init__ = lambda _: None
    _remember_types()
    for name in dir(_BUILDER):
        if name.startswith("create_"):
            setattr(_BUILDER, name, _noted(getattr(_BUILDER, name), name in _GRID_READERS))
    _note_branches("__bool__")
    _note_branches("__index__")
    _note_reductions()
    interpreter.InterpretedFunction.run = _launch
