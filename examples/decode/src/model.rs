//! A Llama model whose cache can be reordered.
//!
//! candle-transformers' `llama` keeps its cache private. Its `llama2_c` is the same network with a public cache,
//! and differs in two ways that loading makes up for: its rotary base is fixed at 10,000, and it rotates
//! neighbouring channels of a head where Hugging Face checkpoints pair channel i with i + half.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::llama2_c::{self, Cache, Llama};
use serde::Deserialize;

use crate::config::ModelConfig;
use crate::files::{ModelFiles, read_json};

const EMBEDDINGS: &str = "model.embed_tokens.weight";
const OUTPUT: &str = "lm_head.weight";

pub struct Model {
    llama: Llama,
    cache: Cache,
    position: usize,
}

impl Model {
    /// Loads the weights in f32, for sequences of at most `positions` tokens.
    pub fn load(files: &ModelFiles, config: &ModelConfig, positions: usize, device: &Device) -> Result<Self> {
        let mut weights = checked_weights(read_weights(files, device)?, config)?;
        let half = config.head_size() / 2;
        let frequencies = (0..half).map(|pair| config.rope_theta.powf(pair as f32 / half as f32).recip());
        let angles = Tensor::arange(0.0, positions as f32, device)?
            .unsqueeze(1)?
            .broadcast_mul(&Tensor::from_iter(frequencies, device)?)?;
        weights.insert("freq_cis_real".into(), angles.cos()?);
        weights.insert("freq_cis_imag".into(), angles.sin()?);

        let weights = VarBuilder::from_tensors(weights, DType::F32, device);
        let sizes = llama2_c::Config { seq_len: positions, ..config.sizes.clone() };
        let cache = Cache::new(true, &sizes, weights.clone())?;
        Ok(Self { llama: Llama::load(weights, sizes)?, cache, position: 0 })
    }

    pub fn clear(&mut self) {
        self.cache.kvs.fill(None);
        self.position = 0;
    }

    /// Appends `[rows, count]` tokens to the cache, and gives `[rows, count, vocab]` logits.
    pub fn forward(&mut self, tokens: &Tensor) -> Result<Tensor> {
        let logits = self.llama.forward(tokens, self.position, &mut self.cache)?;
        self.position += tokens.dim(1)?;
        Ok(logits)
    }

    /// Makes row i of the cache a copy of row `parents[i]`.
    pub fn reorder(&mut self, parents: &Tensor) -> Result<()> {
        for (keys, values) in self.cache.kvs.iter_mut().flatten() {
            *keys = keys.index_select(parents, 0)?;
            *values = values.index_select(parents, 0)?;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

fn read_weights(files: &ModelFiles, device: &Device) -> Result<HashMap<String, Tensor>> {
    let paths = if let Some(whole) = files.find("model.safetensors")? {
        vec![whole]
    } else {
        let index =
            files.find("model.safetensors.index.json")?.context("the model has no model.safetensors")?;
        let shards = BTreeSet::from_iter(read_json::<ShardIndex>(&index)?.weight_map.into_values());
        shards.iter().map(|shard| files.get(shard)).collect::<Result<_>>()?
    };
    let mut weights = HashMap::new();
    for path in paths {
        let shard = candle_core::safetensors::load(&path, device);
        weights.extend(shard.with_context(|| format!("cannot load {}", path.display()))?);
    }
    Ok(weights)
}

/// The weights as `llama2_c` takes them. It panics on one that is missing or misshapen, so each is checked here.
fn checked_weights(
    mut stored: HashMap<String, Tensor>,
    config: &ModelConfig,
) -> Result<HashMap<String, Tensor>> {
    let llama2_c::Config { dim, hidden_dim, n_layers, n_kv_heads, vocab_size, .. } = config.sizes;
    let (head_size, shared_dim) = (config.head_size(), n_kv_heads * config.head_size());
    let mut weights = HashMap::new();
    let mut take = |name: &str, shape: &[usize]| {
        let weight = stored.remove(name).with_context(|| format!("the weights lack {name}"))?;
        ensure!(weight.dims() == shape, "{name} is {:?}, but config.json implies {shape:?}", weight.dims());
        let mut weight = weight.to_dtype(DType::F32)?;
        if name.ends_with("q_proj.weight") || name.ends_with("k_proj.weight") {
            // Queries and keys get the same permutation, so their products do not change.
            weight = weight.reshape(((), 2, head_size / 2, dim))?.transpose(1, 2)?.reshape(shape)?;
        }
        weights.insert(name.to_owned(), weight);
        Ok(())
    };
    let layer: [(&str, &[usize]); 9] = [
        ("input_layernorm", &[dim]),
        ("self_attn.q_proj", &[dim, dim]),
        ("self_attn.k_proj", &[shared_dim, dim]),
        ("self_attn.v_proj", &[shared_dim, dim]),
        ("self_attn.o_proj", &[dim, dim]),
        ("post_attention_layernorm", &[dim]),
        ("mlp.gate_proj", &[hidden_dim, dim]),
        ("mlp.up_proj", &[hidden_dim, dim]),
        ("mlp.down_proj", &[dim, hidden_dim]),
    ];
    for index in 0..n_layers {
        for (part, shape) in layer {
            take(&format!("model.layers.{index}.{part}.weight"), shape)?;
        }
    }
    take("model.norm.weight", &[dim])?;
    take(EMBEDDINGS, &[vocab_size, dim])?;
    if config.ties_embeddings {
        weights.insert(OUTPUT.into(), weights[EMBEDDINGS].clone());
    } else {
        take(OUTPUT, &[vocab_size, dim])?;
    }
    Ok(weights)
}
