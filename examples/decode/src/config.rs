//! What a model says about itself. Whatever `model.rs` would compute wrongly is refused.

use anyhow::{Context, Result, ensure};
use candle_transformers::models::llama::{LlamaConfig, LlamaEosToks};
use candle_transformers::models::llama2_c;
use logitmus_candle::Token;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::files::{ModelFiles, read_json};

pub struct ModelConfig {
    pub sizes: llama2_c::Config,
    pub rope_theta: f32,
    pub ties_embeddings: bool,
    pub eos: Vec<Token>,
}

#[derive(Deserialize)]
struct GenerationConfig {
    eos_token_id: Option<LlamaEosToks>,
}

impl ModelConfig {
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let mut config = Self::parse(&read_json(&files.get("config.json")?)?).context("config.json")?;
        if let Some(path) = files.find("generation_config.json")?
            && let Some(eos) = read_json::<GenerationConfig>(&path)?.eos_token_id
        {
            config.eos = ids(eos);
        }
        Ok(config)
    }

    fn parse(file: &Value) -> Result<Self> {
        let require = |field: &str, supported: Value| match file.pointer(&format!("/{field}")) {
            Some(found) if !found.is_null() && *found != supported => {
                anyhow::bail!("{field} is {found}, but only {supported} is supported")
            }
            _ => Ok(()),
        };
        require("model_type", json!("llama"))?;
        require("hidden_act", json!("silu"))?;
        require("attention_bias", json!(false))?;
        require("mlp_bias", json!(false))?;
        require("rope_scaling", Value::Null)?;
        require("rope_parameters/rope_type", json!("default"))?;

        let llama = LlamaConfig::deserialize(file)?;
        let (heads, shared_heads) = (llama.num_attention_heads, llama.num_key_value_heads());
        let head_size = llama.hidden_size.checked_div(heads).unwrap_or(0);
        ensure!(
            head_size > 0
                && head_size.is_multiple_of(2)
                && head_size * heads == llama.hidden_size
                && heads.is_multiple_of(shared_heads),
            "{heads} heads and {shared_heads} key-value heads do not fit a hidden size of {}",
            llama.hidden_size
        );
        require("head_dim", json!(head_size))?;
        // transformers 5 writes it here.
        let nested_theta = file["rope_parameters"]["rope_theta"].as_f64();
        Ok(Self {
            sizes: llama2_c::Config {
                dim: llama.hidden_size,
                hidden_dim: llama.intermediate_size,
                n_layers: llama.num_hidden_layers,
                n_heads: heads,
                n_kv_heads: shared_heads,
                vocab_size: llama.vocab_size,
                seq_len: llama.max_position_embeddings,
                norm_eps: llama.rms_norm_eps,
            },
            rope_theta: nested_theta.map_or(llama.rope_theta, |theta| theta as f32),
            ties_embeddings: llama.tie_word_embeddings.unwrap_or(false),
            eos: llama.eos_token_id.map(ids).unwrap_or_default(),
        })
    }

    pub fn head_size(&self) -> usize {
        self.sizes.dim / self.sizes.n_heads
    }
}

fn ids(eos: LlamaEosToks) -> Vec<Token> {
    match eos {
        LlamaEosToks::Single(id) => vec![id],
        LlamaEosToks::Multiple(ids) => ids,
    }
}
