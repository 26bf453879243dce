//! The test model as the file that llama.cpp reads.

use std::io::Cursor;

use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Result, Tensor};
use logitmus_common::prompted::{BOS, CONTEXT, EOS, Kind, MERGE, Role, VERSION, kind, spelling};
use logitmus_protocol::Token;

use super::CHAT_TEMPLATE;
use super::network::{EPSILON, HEAD, HEADS, HIDDEN, INTERMEDIATE, ROPE_THETA, Weights};
use crate::export::tokenizer::byte_level;

pub(super) fn file(weights: &Weights, role: Role, vocab_size: usize) -> Result<Vec<u8>> {
    let tensors = [
        ("token_embd.weight", stored(&weights.embedding)?),
        ("blk.0.attn_norm.weight", stored(&weights.norm)?),
        ("blk.0.attn_q.weight", stored(&with_pairs_adjacent(&weights.query)?)?),
        ("blk.0.attn_k.weight", stored(&with_pairs_adjacent(&weights.key)?)?),
        ("blk.0.attn_v.weight", stored(&weights.value)?),
        ("blk.0.attn_output.weight", stored(&weights.output)?),
        ("blk.0.ffn_norm.weight", stored(&weights.norm)?),
        ("blk.0.ffn_gate.weight", stored(&weights.up)?),
        ("blk.0.ffn_up.weight", stored(&weights.up)?),
        ("blk.0.ffn_down.weight", stored(&weights.down)?),
        ("output_norm.weight", stored(&weights.norm)?),
        ("output.weight", stored(&weights.unembedding)?),
    ];
    let metadata = metadata(role, vocab_size as Token);
    let mut file = Cursor::new(Vec::new());
    gguf_file::write(&mut file, &by_reference(&metadata), &by_reference(&tensors))?;
    Ok(file.into_inner())
}

fn by_reference<'a, T>(named: &'a [(&'a str, T)]) -> Vec<(&'a str, &'a T)> {
    named.iter().map(|(name, it)| (*name, it)).collect()
}

/// llama.cpp takes a norm's weights only in f32.
fn stored(tensor: &Tensor) -> Result<QTensor> {
    let dtype = match (tensor.rank(), tensor.dtype()) {
        (2, DType::F16) => GgmlDType::F16,
        (2, DType::BF16) => GgmlDType::BF16,
        _ => GgmlDType::F32,
    };
    QTensor::quantize(tensor, dtype)
}

/// Its Llama rotates neighbouring channels together, where transformers pairs the halves of a head.
fn with_pairs_adjacent(projection: &Tensor) -> Result<Tensor> {
    projection.reshape((HEADS, 2, HEAD / 2, HIDDEN))?.transpose(1, 2)?.reshape((HIDDEN, HIDDEN))
}

fn metadata(role: Role, vocab_size: Token) -> Vec<(&'static str, Value)> {
    let text = |text: &str| Value::String(text.into());
    let size = |size: usize| Value::U32(size as u32);
    let names = (0..vocab_size).map(|token| Value::String(byte_level(&spelling(token))));
    // GGUF's NORMAL, CONTROL and USER_DEFINED.
    let types = (0..vocab_size).map(|token| match kind(token) {
        Kind::Ordinary => Value::I32(1),
        Kind::Special => Value::I32(3),
        Kind::Added => Value::I32(4),
    });
    vec![
        ("general.architecture", text("llama")),
        (
            "general.name",
            text(if role == Role::Draft { "logitmus draft model" } else { "logitmus test model" }),
        ),
        ("logitmus.test_model", Value::U32(VERSION)),
        ("llama.vocab_size", Value::U32(vocab_size)),
        ("llama.context_length", size(CONTEXT)),
        ("llama.block_count", size(1)),
        ("llama.embedding_length", size(HIDDEN)),
        ("llama.feed_forward_length", size(INTERMEDIATE)),
        ("llama.attention.head_count", size(HEADS)),
        ("llama.attention.head_count_kv", size(HEADS)),
        ("llama.attention.layer_norm_rms_epsilon", Value::F32(EPSILON as f32)),
        ("llama.rope.dimension_count", size(HEAD)),
        ("llama.rope.freq_base", Value::F32(ROPE_THETA as f32)),
        ("tokenizer.ggml.model", text("gpt2")),
        ("tokenizer.ggml.pre", text("gpt-2")),
        ("tokenizer.ggml.tokens", Value::Array(names.collect())),
        ("tokenizer.ggml.token_type", Value::Array(types.collect())),
        ("tokenizer.ggml.merges", Value::Array(vec![text(&MERGE.join(" "))])),
        ("tokenizer.ggml.bos_token_id", Value::U32(BOS)),
        ("tokenizer.ggml.eos_token_id", Value::U32(EOS[0])),
        ("tokenizer.ggml.eot_token_id", Value::U32(EOS[1])),
        ("tokenizer.ggml.add_bos_token", Value::Bool(false)),
        ("tokenizer.chat_template", text(CHAT_TEMPLATE)),
    ]
}
