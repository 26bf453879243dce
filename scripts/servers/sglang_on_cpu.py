"""SGLang's server, with stand-ins for the two compiled functions that its wheel lacks on a CPU.

It takes the flags of `sglang serve`. SGLang's child processes import this file again, and so get them too.
"""

import runpy
import sys
import types

import torch
import triton
from sglang.kernels.ops.sampling import murmur_hash

BLOCK = 1024


def interpreted_hash(seeds: torch.Tensor, positions: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    """The noise of seeded sampling, from SGLang's own GPU kernel under Triton's interpreter."""
    height, width = len(seeds), len(columns)
    hashed = torch.empty((height, width), dtype=torch.uint32)
    kernel = murmur_hash.murmur_hash32_kernel[height, triton.cdiv(width, BLOCK)]
    kernel(seeds, positions, columns, hashed, height, width, BLOCK_SIZE=BLOCK)
    return hashed


murmur_hash.murmur_hash32 = interpreted_hash

# SGLang's Llama imports this name, and on a CPU never calls it.
custom_ops = types.ModuleType("vllm._custom_ops")
vars(custom_ops)["rotary_embedding"] = None
sys.modules[custom_ops.__name__] = custom_ops

if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
