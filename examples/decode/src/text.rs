//! From prompts and allowed answers to tokens, and back.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use logitmus_candle::{BeamConfig, Constraint, ConstraintSpec, Token};
use minijinja::Environment;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::files::{ModelFiles, read_json, read_text};

pub struct Text {
    tokenizer: Tokenizer,
    chat: Option<ChatTemplate>,
}

impl Text {
    /// With `is_raw`, prompts are continued as they are, and not put to the model as a user's message.
    pub fn load(files: &ModelFiles, is_raw: bool) -> Result<Self> {
        let path = files.get("tokenizer.json")?;
        let mut tokenizer =
            Tokenizer::from_file(&path).map_err(|error| anyhow!("cannot use {}: {error}", path.display()))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
        Ok(Self { tokenizer, chat: (!is_raw).then(|| ChatTemplate::load(files)).transpose()? })
    }

    pub fn prompt(&self, prompt: &str) -> Result<Vec<Token>> {
        match &self.chat {
            Some(chat) => self.encode(&chat.render(prompt)?, false),
            None => self.encode(prompt, true),
        }
    }

    /// The trie of a file's lines. Blank lines are skipped, and the others are taken as they are.
    pub fn trie(&self, path: &Path, search: &BeamConfig) -> Result<Constraint> {
        ensure!(!search.eos.is_empty(), "the model names no eos_token_id, so no answer could end");
        let mut sequences = Vec::new();
        for (number, line) in (1..).zip(read_text(path)?.lines()).filter(|(_, line)| !line.trim().is_empty())
        {
            let (tokens, place) = (self.encode(line, false)?, format!("{}:{number}", path.display()));
            ensure!(!tokens.iter().any(|id| search.eos.contains(id)), "{place}: an answer cannot hold EOS");
            // Otherwise the search could return the first part of it.
            ensure!(
                tokens.len() < search.max_new_tokens,
                "{place}: this answer needs --max-new-tokens {}, counting its EOS",
                tokens.len() + 1
            );
            sequences.push(tokens);
        }
        ensure!(!sequences.is_empty(), "{} holds no answer", path.display());
        Constraint::compile(&ConstraintSpec::Trie { sequences }, search.vocab_size, &search.eos, None)
            .with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn decode(&self, tokens: &[Token]) -> Result<String> {
        self.tokenizer.decode(tokens, true).map_err(anyhow::Error::from_boxed)
    }

    fn encode(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<Token>> {
        let encoding = self.tokenizer.encode(text, adds_special_tokens).map_err(anyhow::Error::from_boxed)?;
        Ok(encoding.get_ids().to_vec())
    }
}

struct ChatTemplate {
    source: String,
    tokenizer_config: Value,
}

impl ChatTemplate {
    fn load(files: &ModelFiles) -> Result<Self> {
        const MISSING: &str = "the model has no chat template; --raw continues the prompts as they are";
        let tokenizer_config: Value = read_json(&files.find("tokenizer_config.json")?.context(MISSING)?)?;
        let source = match tokenizer_config["chat_template"].as_str() {
            Some(source) => source.into(),
            None => read_text(&files.find("chat_template.jinja")?.context(MISSING)?)?,
        };
        Ok(Self { source, tokenizer_config })
    }

    fn render(&self, prompt: &str) -> Result<String> {
        let special = |name| {
            let token: &Value = &self.tokenizer_config[name];
            token.get("content").unwrap_or(token).as_str().unwrap_or_default()
        };
        let variables = json!({
            "messages": [{"role": "user", "content": prompt}],
            "add_generation_prompt": true,
            "bos_token": special("bos_token"),
            "eos_token": special("eos_token"),
        });
        // The settings of transformers.
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.render_str(&self.source, variables).context("the chat template failed; --raw does without it")
    }
}
