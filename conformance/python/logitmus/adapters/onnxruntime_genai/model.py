"""A decoder with no weights. Its keys and values are the token ids, so its cache is the history."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime_genai
from numpy.typing import NDArray
from onnx import TensorProto, helper

from logitmus import Json

_CONTEXT_LENGTH = 1 << 20


@functools.lru_cache(maxsize=16)
def load(
    vocab_size: int, eos: tuple[int, ...], pad: int, has_tokenizer: bool
) -> tuple[onnxruntime_genai.Model, tempfile.TemporaryDirectory[str]]:
    """The model and its folder, from which guidance reads the tokenizer later."""
    decoder = {
        "filename": "model.onnx",
        "session_options": {"intra_op_num_threads": 1, "inter_op_num_threads": 1},
        **dict.fromkeys(["head_size", "hidden_size", "num_hidden_layers"], 1),
        **dict.fromkeys(["num_attention_heads", "num_key_value_heads"], 1),
    }
    model = {
        "type": "llama",
        "vocab_size": vocab_size,
        "context_length": _CONTEXT_LENGTH,
        "eos_token_id": eos,
        "pad_token_id": pad,
        "decoder": decoder,
    }
    files = {"genai_config.json": {"model": model, "search": {}}}
    folder = tempfile.TemporaryDirectory(prefix="logitmus-")
    Path(folder.name, "model.onnx").write_bytes(_graph(vocab_size))
    for name, content in (files | (_tokenizer(vocab_size, eos[0]) if has_tokenizer else {})).items():
        Path(folder.name, name).write_text(json.dumps(content))
    return onnxruntime_genai.Model(folder.name), folder


def _tokenizer(vocab_size: int, eos: int) -> Json:
    """Guidance needs one, even for a grammar that names its tokens by id."""
    names = {f"t{token}": token for token in range(vocab_size)}
    model = {"type": "BPE", "unk_token": "t0", "vocab": names, "merges": []}
    special = dict.fromkeys(["bos_token", "eos_token"], f"t{eos}") | {"unk_token": "t0"}
    return {
        "tokenizer.json": {"added_tokens": [], "decoder": {"type": "ByteLevel"}, "model": model},
        "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer"} | special,
    }


def cached_tokens(generator: onnxruntime_genai.Generator) -> NDArray[np.int64]:
    """What the graph's last run found in each row's cache and input, with -1 where attention is masked."""
    tokens = generator.get_output("present.0.key")[:, 0, :, 0].astype(np.int64)
    return np.where(generator.get_input("attention_mask") == 1, tokens, -1)


def _graph(vocab_size: int) -> bytes:
    """Appends its input to the cache, and gives logits of 0 for the script to overwrite."""

    def tensor(name: str, *shape: int | str, dtype: int = TensorProto.FLOAT) -> object:
        return helper.make_tensor_value_info(name, dtype, shape)

    halves = ["key", "value"]
    nodes = [
        helper.make_node("Constant", [], ["axes"], value_ints=[1, 3]),
        helper.make_node("Cast", ["input_ids"], ["ids"], to=TensorProto.FLOAT),
        helper.make_node("Unsqueeze", ["ids", "axes"], ["states"]),
        *(
            helper.make_node("Concat", [f"past_key_values.0.{half}", "states"], [f"present.0.{half}"], axis=2)
            for half in halves
        ),
        helper.make_node("Constant", [], ["vocab_size"], value_ints=[vocab_size]),
        helper.make_node("Shape", ["input_ids"], ["positions"]),
        helper.make_node("Concat", ["positions", "vocab_size"], ["shape"], axis=0),
        helper.make_node("ConstantOfShape", ["shape"], ["logits"]),
    ]
    inputs = [
        tensor("input_ids", "rows", "new", dtype=TensorProto.INT64),
        tensor("attention_mask", "rows", "all", dtype=TensorProto.INT64),
        *(tensor(f"past_key_values.0.{half}", "rows", 1, "past", 1) for half in halves),
    ]
    outputs = [
        tensor("logits", "rows", "new", vocab_size),
        *(tensor(f"present.0.{half}", "rows", 1, "all", 1) for half in halves),
    ]
    graph = helper.make_graph(nodes, "logitmus", inputs, outputs)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())
