//! Constrained beam search with a real language model. `search` is the whole decoding loop.

mod config;
mod files;
mod model;
mod text;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use clap::Parser;
use logitmus_candle::{BeamConfig, BeamSearch, BeamStepper, Hypothesis, Token};
use serde_json::json;

use crate::config::ModelConfig;
use crate::files::{ModelFiles, read_json};
use crate::model::Model;
use crate::text::Text;

/// Constrained beam search with a Llama model, in f32. Built with `--features cuda`, it runs on GPU 0.
#[derive(Parser)]
struct Arguments {
    /// What to ask. Each is searched by itself
    #[arg(required = true, value_name = "PROMPT")]
    prompts: Vec<String>,
    /// A file of the only answers allowed, one a line
    #[arg(long, value_name = "FILE")]
    answers: Option<PathBuf>,
    /// The number of beams, and of sequences returned
    #[arg(long, default_value = "4")]
    width: NonZeroUsize,
    /// The most tokens in a sequence, its EOS included
    #[arg(long, default_value = "32", value_name = "COUNT")]
    max_new_tokens: NonZeroUsize,
    /// The exponent in score = log-probability / length^ALPHA
    #[arg(long, default_value_t = 1.0, value_name = "ALPHA", allow_negative_numbers = true)]
    length_penalty: f64,
    /// A name on the Hugging Face Hub, or a folder
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct", value_name = "NAME|DIR")]
    model: String,
    /// Follow another engine's choices, such as fixtures/profiles/transformers.json
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Continue each prompt as it is, without the model's chat template
    #[arg(long)]
    raw: bool,
    /// Print a line of JSON for each prompt
    #[arg(long)]
    json: bool,
}

fn search(model: &mut Model, mut stepper: BeamStepper, prompt: &Tensor) -> Result<Vec<Hypothesis>> {
    // The prompt is read once, and every beam starts from a copy of its cache.
    model.clear();
    let logits = model.forward(&prompt.unsqueeze(0)?)?.get_on_dim(1, prompt.elem_count() - 1)?;
    let copies = Tensor::zeros(stepper.rows(), DType::U32, prompt.device())?;
    model.reorder(&copies)?;
    let mut next = stepper.step(&logits.contiguous()?.index_select(&copies, 0)?)?;

    while !stepper.is_done()? {
        model.reorder(&next.parents)?;
        next = stepper.step(&model.forward(&next.tokens.unsqueeze(1)?)?)?;
    }
    Ok(stepper.results()?.remove(0)?)
}

fn run(arguments: &Arguments) -> Result<()> {
    let device =
        if cfg!(feature = "cuda") { Device::new_cuda(0).context("cannot open GPU 0")? } else { Device::Cpu };
    let files = ModelFiles::open(&arguments.model)?;
    let model_config = ModelConfig::load(&files)?;
    let text = Text::load(&files, arguments.raw)?;
    let config = beam_config(arguments, &model_config, &text)?;

    // Every setting and prompt is checked before the weights are fetched.
    let (mut prompts, mut positions) = (Vec::new(), 0);
    for (number, prompt) in (1..).zip(&arguments.prompts) {
        let tokens = text.prompt(prompt)?;
        let (needed, context) =
            (tokens.len().saturating_add(config.max_new_tokens), model_config.sizes.seq_len);
        ensure!(!tokens.is_empty(), "prompt {number} has no tokens");
        ensure!(
            needed <= context,
            "prompt {number} and its answer need {needed} positions, of the model's {context}"
        );
        positions = positions.max(needed);
        prompts.push(tokens);
    }
    let settings = BeamSearch::new(config, &device)?;
    let stepper = |prompt: &[Token]| settings.start(&[prompt.to_vec()]);
    stepper(&prompts[0])?;

    let mut model = Model::load(&files, &model_config, positions, &device)?;
    for (prompt, tokens) in arguments.prompts.iter().zip(&prompts) {
        let found = search(&mut model, stepper(tokens)?, &Tensor::new(tokens.as_slice(), &device)?)?;
        let report = if arguments.json {
            as_json(prompt, tokens, &found, &text)
        } else {
            as_text(prompt, &found, &text)
        };
        writeln!(std::io::stdout(), "{}", report?)?;
    }
    Ok(())
}

fn beam_config(arguments: &Arguments, model: &ModelConfig, text: &Text) -> Result<BeamConfig> {
    let mut config =
        BeamConfig::new(model.sizes.vocab_size, arguments.width.get(), arguments.max_new_tokens.get());
    config.length_penalty = arguments.length_penalty;
    config.eos.clone_from(&model.eos);
    config.profile = arguments.profile.as_deref().map(read_json).transpose()?.unwrap_or_default();
    config.constraint = arguments.answers.as_deref().map(|path| text.trie(path, &config)).transpose()?;
    Ok(config)
}

fn as_json(prompt: &str, prompt_tokens: &[Token], found: &[Hypothesis], text: &Text) -> Result<String> {
    let output = |Hypothesis { tokens, score, finish, .. }: &Hypothesis| {
        Ok(json!({"text": text.decode(tokens)?, "tokens": tokens, "score": score, "finish": finish}))
    };
    let outputs = found.iter().map(output).collect::<Result<Vec<_>>>()?;
    Ok(json!({"prompt": prompt, "prompt_tokens": prompt_tokens, "outputs": outputs}).to_string())
}

fn as_text(prompt: &str, found: &[Hypothesis], text: &Text) -> Result<String> {
    let mut lines = vec![prompt.to_owned()];
    for Hypothesis { tokens, score, finish, .. } in found {
        let finish = format!("{finish:?}").to_lowercase();
        lines.push(format!("{score:10.4}  {finish:6}  {:?}", text.decode(tokens)?));
    }
    Ok(lines.join("\n"))
}

fn main() -> std::process::ExitCode {
    run(&Arguments::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            2.into()
        },
        |()| 0.into(),
    )
}
