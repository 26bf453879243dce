"""The script as a checkpoint, converted by CTranslate2's stock converter."""

import functools
import importlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import ctranslate2
import torch
import transformers

from logitmus import Json, exported, prompted

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
# The converter would import this lazily, and the first request would pay for it against its time limit.
importlib.import_module("transformers.models.gpt2.modeling_gpt2")


def load(op: str, request: Json) -> tuple[ctranslate2.Generator, list[str]]:
    """A generator for the request's model, and the names of its tokens."""
    model = request["model"]
    if model.get("default") == {"prompted": prompted.VERSION} and not model.get("rows"):
        return _test_model(model["vocab_size"])
    with exported(op, request) as checkpoint:
        return _converted(checkpoint)


@functools.lru_cache(maxsize=2)
def _test_model(vocab_size: int) -> tuple[ctranslate2.Generator, list[str]]:
    """Its prompt dictates its rows, so one checkpoint serves every request."""
    with tempfile.TemporaryDirectory(prefix="logitmus-") as folder:
        command = [os.environ.get("LOGITMUS_BIN", "logitmus"), "export-model", "--prompted"]
        subprocess.run([*command, f"--vocab-size={vocab_size}", f"--out={folder}"], check=True)
        return _converted(Path(folder))


def _converted(checkpoint: Path) -> tuple[ctranslate2.Generator, list[str]]:
    converted = checkpoint / "converted"
    ctranslate2.converters.TransformersConverter(str(checkpoint)).convert(str(converted))
    names = json.loads((converted / "vocabulary.json").read_text())
    # The engine loads no model without these two names. Neither is used, since `end_token` is given.
    config = json.loads((converted / "config.json").read_text())
    config |= {key: config.get(key) or names[0] for key in ("bos_token", "eos_token")}
    (converted / "config.json").write_text(json.dumps(config))
    return ctranslate2.Generator(str(converted), compute_type="float32", intra_threads=1), names
