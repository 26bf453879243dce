//! The files of a checkpoint, as transformers reads them.

use std::collections::HashMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};

use super::network::{EPSILON, Shape, Tensor};
use super::table::Table;
use super::tokenizer;

/// The bytes of `model.safetensors`.
pub(crate) fn weights(tensors: &[(String, Tensor)]) -> Vec<u8> {
    let bytes = |tensor: &Tensor| tensor.values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let data: Vec<Vec<u8>> = tensors.iter().map(|(_, tensor)| bytes(tensor)).collect();
    let views = tensors.iter().zip(&data).map(|((name, tensor), data)| {
        (name, TensorView::new(Dtype::F32, tensor.shape.clone(), data).expect("a tensor fills its shape"))
    });
    let metadata = HashMap::from([("format".into(), "pt".into())]);
    safetensors::serialize(views, Some(metadata)).expect("the header is small")
}

/// The configuration and the tokenizer, by file name.
pub(crate) fn descriptions(table: &Table, shape: &Shape) -> Vec<(&'static str, Vec<u8>)> {
    let config = json!({
        "architectures": ["GPT2LMHeadModel"],
        "model_type": "gpt2",
        "dtype": "float32",
        "vocab_size": table.vocab_size,
        "n_positions": table.positions,
        "n_embd": shape.channels,
        "n_head": shape.heads,
        "n_inner": shape.units,
        "n_layer": 1,
        "activation_function": "relu",
        "layer_norm_epsilon": EPSILON,
        "tie_word_embeddings": false,
        "attn_pdrop": 0.0,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
        "bos_token_id": null,
        "eos_token_id": match table.eos.as_slice() {
            [] => Value::Null,
            [only] => json!(only),
            several => json!(several),
        },
        "pad_token_id": table.pad,
    });
    let [tokenizer, tokenizer_config] = tokenizer::descriptions(table);
    [("config.json", config), ("tokenizer.json", tokenizer), ("tokenizer_config.json", tokenizer_config)]
        .map(|(file, content)| (file, format!("{content:#}\n").into_bytes()))
        .into()
}
