"""The wheel's C++ code, for what has no Python binding."""

import ctypes

import executorch.version
from executorch.extension.llm.runner import _llm_runner

VERSION: str = executorch.version.__version__.split("+")[0]

# The adapter mirrors three C++ classes. Under another layout it would write to the wrong fields.
if not VERSION.startswith("1.6."):
    raise ImportError(f"this adapter knows the C++ classes of ExecuTorch 1.6, and not of {VERSION}")

# It also finds the symbols of the runtime, which the runner links.
library = ctypes.CDLL(_llm_runner.__file__)
