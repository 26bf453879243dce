"""Arrays on the host and on the emulator, lent through real DLPack capsules."""

import contextlib
import ctypes as c
import functools

import numpy as np

import logitmus

CPU, CUDA = 1, 2


class Tensor(c.Structure):
    """DLManagedTensor."""

    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
        ("context", c.c_void_p),
        ("deleter", c.c_void_p),
    )


new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
open_capsule = c.PYFUNCTYPE(c.POINTER(Tensor), c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


@functools.cache
def driver():
    logitmus.BeamStepper([[0]], vocab_size=1, beam_width=1, max_new_tokens=1, device="emulator")
    # The loader answers with the library of this name that is loaded, which is the emulator.
    return c.CDLL("libcuda.so")


def call(name, *arguments):
    assert getattr(driver(), name)(*map(c.c_void_p, arguments)) == 0, name


def create(name, *arguments):
    made = c.c_void_p()
    call(name, c.addressof(made), *arguments)
    return made.value


def counters():
    """This thread's launches, allocations and waits."""
    values = np.zeros(3, np.uint64)
    call("emulatorCounters", values.ctypes.data)
    return values.astype(int)


@contextlib.contextmanager
def captured(stream):
    """Gives a function that replays what the block queues on the stream."""
    graph, executable = c.c_void_p(), []
    call("cuStreamBeginCapture_v2", stream, 0)
    try:
        yield lambda: call("cuGraphLaunch", executable[0], stream)
    finally:
        call("cuStreamEndCapture", stream, c.addressof(graph))
    executable.append(create("cuGraphInstantiateWithFlags", graph.value, 0))


def device_memory(values):
    """A copy in the emulator's memory, which the host can address. It is never freed."""
    address = create("cuMemAlloc_v2", max(values.nbytes, 1))
    copy = np.ndarray(values.shape, values.dtype, (c.c_char * values.nbytes).from_address(address))
    copy[...] = values
    return copy


class Lent:
    """Lends a NumPy view as an array of any device. uint16 stands for bfloat16, which NumPy lacks."""

    def __init__(self, values, device=(CUDA, 0)):
        self.values, self.device, self.streams = values, device, []
        code = 4 if values.dtype == np.uint16 else "iuf".index(values.dtype.kind)
        sizes = c.c_int64 * values.ndim
        strides = sizes(*(stride // values.itemsize for stride in values.strides))
        self.tensor = Tensor(
            values.ctypes.data - 64,
            device,
            values.ndim,
            code,
            8 * values.itemsize,
            1,
            sizes(*values.shape),
            strides,
            64,
        )

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return new_capsule(c.addressof(self.tensor), b"dltensor", None)

    def __dlpack_device__(self):
        return self.device


class Place:
    """A device, and a stream of it that is not the default."""

    def __init__(self, device):
        self.device = device
        self.stream = None if device == "cpu" else create("cuStreamCreate", 0)

    def put(self, values, dtype=None):
        values = np.array(values, dtype)
        return values if self.device == "cpu" else device_memory(values)

    def lend(self, values):
        if self.device != "cpu":
            return Lent(values)
        return Lent(values, (CPU, 0)) if values.dtype == np.uint16 else values

    def array(self, values, dtype):
        return self.lend(self.put(values, dtype))


def stored(values, dtype):
    """Values that `dtype` holds exactly."""
    return (values.view(np.uint32) >> 16).astype(np.uint16) if dtype == "bf16" else values.astype(dtype)
