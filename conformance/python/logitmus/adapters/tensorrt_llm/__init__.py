"""TensorRT-LLM, through its LLM API. Written from its docs and source: it has NOT run on the engine.

The overlap scheduler, CUDA graphs and block reuse are off. The profile follows
`beam_search_sampling_batch_cba`. We suspect these bugs from the source, and have seen none happen:

- `beam.hook-sees-ancestry`: `_execute_logit_post_processors` passes a slot's tokens, not its beam's. See
  https://github.com/NVIDIA/TensorRT-LLM/pull/13617. One revision gathers the real histories first.
- `process.no-repeat-ngram`: `_memoizing_tokens_getter` in `token_ban.py` reads those same tokens.
- `stop.only-for-cause`: `_prepare_beam_history_cba` ranks live beams with finished ones after an early stop.
- `beam.diversity-rate`: above width 8, the C++ `addCumLogProbs` leaves the diversity bonus in the sum.
- `stop.finish-reason`: reasons are kept by slot, so a beam that ended on EOS may have the reason `length`.
"""

import os

# The worker would otherwise be another process, and what the logits processor records would stay there.
os.environ["TLLM_WORKER_USE_SINGLE_PROCESS"] = "1"
os.environ["TRTLLM_NO_USAGE_STATS"] = "1"
