//! The test model as the folder that transformers, and most servers, read.

use std::collections::HashMap;

use candle_core::DType;
use logitmus_common::prompted::{BOS, CONTEXT, EOS, Kind, MERGE, VERSION, kind, name, spelling};
use logitmus_protocol::Token;
use safetensors::SafeTensorError;
use serde_json::{Map, Value, json};

use super::CHAT_TEMPLATE;
use super::network::{EPSILON, HEAD, HEADS, HIDDEN, INTERMEDIATE, ROPE_THETA, Weights};
use crate::export::tokenizer::byte_level;

pub(super) fn safetensors(weights: &Weights) -> Result<Vec<u8>, SafeTensorError> {
    let tensors = [
        ("model.embed_tokens.weight", &weights.embedding),
        ("model.layers.0.input_layernorm.weight", &weights.norm),
        ("model.layers.0.self_attn.q_proj.weight", &weights.query),
        ("model.layers.0.self_attn.k_proj.weight", &weights.key),
        ("model.layers.0.self_attn.v_proj.weight", &weights.value),
        ("model.layers.0.self_attn.o_proj.weight", &weights.output),
        ("model.layers.0.post_attention_layernorm.weight", &weights.norm),
        ("model.layers.0.mlp.gate_proj.weight", &weights.up),
        ("model.layers.0.mlp.up_proj.weight", &weights.up),
        ("model.layers.0.mlp.down_proj.weight", &weights.down),
        ("model.norm.weight", &weights.norm),
        ("lm_head.weight", &weights.unembedding),
    ];
    // One entry only: the order of two would differ from run to run.
    safetensors::serialize(tensors, Some(HashMap::from([("format".into(), "pt".into())])))
}

/// The configuration and the tokenizer, by file name. The draft model's are the same.
pub(super) fn descriptions(vocab_size: usize, dtype: DType) -> [(&'static str, Value); 4] {
    let dtype = match dtype {
        DType::F16 => "float16",
        DType::BF16 => "bfloat16",
        _ => "float32",
    };
    // `torch_dtype` and `rope_theta` are the names that every release of transformers reads.
    let config = json!({
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "logitmus_test_model": VERSION,
        "torch_dtype": dtype,
        "vocab_size": vocab_size,
        "max_position_embeddings": CONTEXT,
        "num_hidden_layers": 1,
        "hidden_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "head_dim": HEAD,
        "intermediate_size": INTERMEDIATE,
        "hidden_act": "silu",
        "rope_theta": ROPE_THETA,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": false,
        "bos_token_id": BOS,
        "eos_token_id": EOS,
    });
    let tokenizer_config = json!({
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": CONTEXT,
        "bos_token": name(BOS),
        "eos_token": name(EOS[0]),
        "clean_up_tokenization_spaces": false,
        "chat_template": CHAT_TEMPLATE,
    });
    [
        ("config.json", config),
        ("generation_config.json", json!({"bos_token_id": BOS, "eos_token_id": EOS})),
        ("tokenizer.json", tokenizer(vocab_size as Token)),
        ("tokenizer_config.json", tokenizer_config),
    ]
}

fn tokenizer(vocab_size: Token) -> Value {
    let vocab = Map::from_iter((0..vocab_size).map(|token| (byte_level(&spelling(token)), token.into())));
    let added = (0..vocab_size).filter(|&token| kind(token) != Kind::Ordinary).map(|token| {
        json!({
            "id": token,
            "content": name(token),
            "special": kind(token) == Kind::Special,
            "single_word": false,
            "lstrip": false,
            "rstrip": false,
            "normalized": false,
        })
    });
    let bytes =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": true});
    json!({
        "version": "1.0",
        "added_tokens": Value::from_iter(added),
        "normalizer": null,
        "pre_tokenizer": bytes,
        "post_processor": bytes,
        "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocab, "merges": [MERGE.join(" ")]},
    })
}
