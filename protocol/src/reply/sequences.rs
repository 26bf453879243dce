//! Answers that hold generated sequences.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Chunk, LogprobEntry, Stop, Usage};
use crate::{Real, Token, is_default};

/// The result of a beam search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct BeamAnswer {
    /// For each prompt, its sequences, best first.
    pub outputs: Vec<Vec<Output>>,
    /// For each prompt, what was seen at each step, if the engine can be watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed: Option<Vec<Vec<ObservedStep>>>,
}

impl BeamAnswer {
    /// An answer with no observations.
    pub fn new(outputs: Vec<Vec<Output>>) -> Self {
        Self { outputs, observed: None }
    }
}

/// One generated sequence. What an engine does not report is left out, and shown as untested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Output {
    /// The generated tokens, without the prompt.
    #[serde(deserialize_with = "any_ids")]
    #[schemars(with = "Vec<i64>")]
    pub tokens: Vec<Token>,
    /// Its score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<Real>,
    /// Why it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finish: Option<Finish>,
    /// What the engine put after the tokens, if it returns rows of one length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub padding: Option<Vec<i64>>,
    /// The engine gives no token ids, so `tokens` is empty and the output is judged by its text. Its `finish`
    /// may then be `stop` for EOS. Only for a `generate` that asks for `text`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hides_tokens: bool,
    /// Its text, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its chunks as they arrived, if a stream was asked for. `text`, `finish` and `logprobs` may then be left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<Vec<Chunk>>,
    /// The stop that ended it, if the engine names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    /// An entry for each token, if log-probabilities were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logprobs: Option<Vec<LogprobEntry>>,
    /// The engine's own count of tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

impl Output {
    /// A sequence with what the engine reports of it.
    pub fn new(tokens: Vec<Token>, score: Option<f32>, finish: Option<Finish>) -> Self {
        Self { tokens, score: score.map(Real), finish, ..Self::default() }
    }

    /// The whole text of an engine that gives no token ids.
    pub fn of_text(text: impl Into<String>, finish: Option<Finish>) -> Self {
        Self { hides_tokens: true, text: Some(text.into()), finish, ..Self::default() }
    }

    /// The stream of an engine that gives no token ids.
    pub fn of_stream(chunks: Vec<Chunk>) -> Self {
        Self { hides_tokens: true, stream: Some(chunks), ..Self::default() }
    }
}

/// Why a sequence ended. Where several hold, the first listed is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// Its last token is an EOS id.
    Eos,
    /// It met a stop sequence or a stop string.
    Stop,
    /// It reached `max_new_tokens`.
    Length,
}

impl fmt::Display for Finish {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The histories that were seen at one step.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ObservedStep {
    /// The step, from 1. Its histories have one token fewer than this.
    pub step: usize,
    /// One for each slot, in any order.
    pub rows: Vec<ObservedRow>,
}

impl ObservedStep {
    /// The rows of one step.
    pub fn new(step: usize, rows: Vec<ObservedRow>) -> Self {
        Self { step, rows }
    }
}

/// The generated history of one slot, from two points of view.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ObservedRow {
    /// What the logits hook was given.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "some_ids")]
    #[schemars(with = "Option<Vec<i64>>")]
    pub hook: Option<Vec<Token>>,
    /// What the cache held.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "some_ids")]
    #[schemars(with = "Option<Vec<i64>>")]
    pub cache: Option<Vec<Token>>,
}

impl ObservedRow {
    /// A slot, with whichever views the engine offers.
    pub fn new(hook: Option<Vec<Token>>, cache: Option<Vec<Token>>) -> Self {
        Self { hook, cache }
    }
}

/// The result of a generation without beams.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct GenerateAnswer {
    /// For each prompt, its `count` sequences. They have no score.
    pub outputs: Vec<Vec<Output>>,
}

impl GenerateAnswer {
    /// The sequences of each prompt.
    pub fn new(outputs: Vec<Vec<Output>>) -> Self {
        Self { outputs }
    }
}

/// The result of verifying a batch of trees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct VerifyAnswer {
    /// For each tree, its `count` verifications.
    pub outputs: Vec<Vec<Accepted>>,
}

impl VerifyAnswer {
    /// The verifications of each tree.
    pub fn new(outputs: Vec<Vec<Accepted>>) -> Self {
        Self { outputs }
    }
}

/// What one verification emitted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Accepted {
    /// The accepted draft tokens, then the bonus token unless one of them was EOS.
    pub tokens: Vec<Token>,
    /// The accepted nodes, without the root, if the engine reports them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<usize>>,
}

impl Accepted {
    /// The emitted tokens, and the nodes that they came from.
    pub fn new(tokens: Vec<Token>, nodes: Option<Vec<usize>>) -> Self {
        Self { tokens, nodes }
    }
}

/// Filler often holds -1. An id that is no token becomes one that is outside every vocabulary.
fn as_tokens(ids: Vec<i64>) -> Vec<Token> {
    ids.into_iter().map(|id| Token::try_from(id).unwrap_or(Token::MAX)).collect()
}

fn any_ids<'de, D: Deserializer<'de>>(ids: D) -> Result<Vec<Token>, D::Error> {
    Vec::deserialize(ids).map(as_tokens)
}

fn some_ids<'de, D: Deserializer<'de>>(ids: D) -> Result<Option<Vec<Token>>, D::Error> {
    Ok(Option::deserialize(ids)?.map(as_tokens))
}
