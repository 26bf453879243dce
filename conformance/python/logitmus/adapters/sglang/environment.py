"""The variables that SGLang and Triton read as they are imported."""

import os
import tempfile

# Lets torch look for a GPU without starting CUDA.
os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def prepare(folder: str) -> None:
    """Call it before SGLang is imported. The engine's sockets and other files go to `folder`."""
    tempfile.tempdir = folder
    os.environ.update(
        TMPDIR=folder,
        DO_NOT_TRACK="1",
        HF_HUB_OFFLINE="1",
        TOKENIZERS_PARALLELISM="false",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
        SGLANG_HOST_IP="127.0.0.1",
        SGLANG_EXTERNAL_MODEL_PACKAGE=f"{__package__}.models",
    )
    if DEVICE == "cpu":
        os.environ.update(TRITON_INTERPRET="1", TORCHDYNAMO_DISABLE="1")
