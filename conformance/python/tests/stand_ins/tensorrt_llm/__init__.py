"""A stand-in for the part of TensorRT-LLM's LLM API that the adapter uses. It has none of the engine's code.

It decodes as the profile `tensorrt-llm` says. With STALE_HISTORY=1 it has the bug that the engine's pull
request 13617 describes: a logits processor is shown a slot's tokens, whichever beam is in that slot now.
"""

from .llm import LLM
from .sampling_params import SamplingParams

__all__ = ["LLM", "SamplingParams"]
__version__ = "stand-in"
