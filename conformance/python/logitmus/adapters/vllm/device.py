"""Sets vLLM up for the GPU if there is one, and otherwise for the CPU with its Triton kernels interpreted."""

import functools
import os

from ..triton_interpreter import mend

_EVERYWHERE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # The model reads each case's script from this process.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # The default of 4 only limits what a request may ask for. The detokenizer takes any number.
    "VLLM_MAX_STOP_STRINGS": "65536",
}
_WITHOUT_A_GPU = {
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    # Unless this is empty, vLLM turns Triton off where it finds no driver.
    "CUDA_VISIBLE_DEVICES": "",
    "TORCHDYNAMO_DISABLE": "1",
}


@functools.cache
def has_gpu() -> bool:
    import torch

    return bool(torch.cuda.is_available())


@functools.cache
def prepare() -> None:
    """Call it before vLLM is imported."""
    os.environ.update(_EVERYWHERE)
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
    if has_gpu():
        return
    os.environ.update(_WITHOUT_A_GPU)
    import numpy as np
    import torch

    torch.set_num_threads(1)
    # Kernels compute with the lanes that they mask, and a GPU is silent about those.
    np.seterr(all="ignore")
    # It binds memory to a NUMA node, and only vLLM's builds for the CPU have it.
    torch.ops._C.init_cpu_memory_env = lambda _nodes: None
    mend()
    if not os.environ.get("LOGITMUS_NO_REPLAY"):
        from ..triton_replay import replay_paths

        replay_paths()
