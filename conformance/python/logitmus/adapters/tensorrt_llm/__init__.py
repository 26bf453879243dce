"""TensorRT-LLM, through its LLM API. Written from its docs and source: it has NOT run on the engine."""

import os

# The worker would otherwise be another process, and what the logits processor records would stay there.
os.environ["TLLM_WORKER_USE_SINGLE_PROCESS"] = "1"
os.environ["TRTLLM_NO_USAGE_STATS"] = "1"
