"""Loads vLLM's beam loop from its wheel, without the rest of vLLM and the packages that the rest needs."""

import importlib.abc
import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Sequence

# These modules, and those below them, run unchanged.
_LOADED = (
    "vllm.entrypoints.common.offline",
    "vllm.entrypoints.generate.beam_search",
    "vllm.envs",
    "vllm.exceptions",
    "vllm.inputs",
    "vllm.logger",
    "vllm.logging_utils",
    "vllm.logprobs",
    "vllm.sampling_params",
    "vllm.v1.structured_output.request",
    "vllm.v1.structured_output.backend_types",
)


def load_only_the_beam_loop() -> None:
    """From here on, any other module of vLLM is hollow: each name in it is an empty class.

    That will do in an annotation or as a base class. To pass it an argument or read from it is an error.
    """
    sys.meta_path.insert(0, _Hollower())


class _Hollower(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != "vllm" or any(f"{name}.".startswith(f"{own}.") for own in _LOADED):
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec:
            spec.loader = self
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        def hollow(name: str) -> type:
            # `from vllm import envs` must go on to look for the module.
            if name.startswith("__") or f"{module.__name__}.{name}" in _LOADED:
                raise AttributeError(name)
            return type(name, (), {"__slots__": ()})

        vars(module)["__getattr__"] = hollow
