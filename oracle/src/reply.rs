//! What a backend answers. Each type is also its JSON form on the wire; unknown fields are ignored.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Greeting, Real, Refusal, Token};

/// The one reply that a request gets.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reply {
    /// The answer.
    Result(Answer),
    /// A clean refusal.
    Rejected(Refusal),
    /// The engine does not handle some part of the request.
    Unsupported {
        /// The path of the operation, kind or field.
        field: String,
        /// Why not, for a person.
        message: String,
    },
    /// Anything else.
    Error {
        /// What went wrong, for a person.
        message: String,
    },
}

impl Reply {
    /// Declines a request because of `field`.
    pub fn unsupported(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Unsupported { field: field.into(), message: message.into() }
    }

    /// Reports a failure that is no refusal.
    pub fn error(message: impl fmt::Display) -> Self {
        Self::Error { message: message.to_string() }
    }
}

impl From<Result<Answer, Refusal>> for Reply {
    fn from(outcome: Result<Answer, Refusal>) -> Self {
        outcome.map_or_else(Self::Rejected, Self::Result)
    }
}

/// The answer to the request of the same name.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Answer {
    /// The answer to `hello`.
    Hello(Greeting),
    /// The answer to `beam_search`.
    BeamSearch(BeamAnswer),
    /// The answer to `draft_tree`.
    DraftTree(TreeAnswer),
}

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
}

impl Output {
    /// A sequence with what the engine reports of it.
    pub fn new(tokens: Vec<Token>, score: Option<f32>, finish: Option<Finish>) -> Self {
        Self { tokens, score: score.map(Real), finish, ..Self::default() }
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook: Option<Vec<Token>>,
    /// What the cache held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<Vec<Token>>,
}

impl ObservedRow {
    /// A slot, with whichever views the engine offers.
    pub fn new(hook: Option<Vec<Token>>, cache: Option<Vec<Token>>) -> Self {
        Self { hook, cache }
    }
}

/// One bit a token: token t is bit t % 32 of word t / 32.
pub type Mask = Vec<u32>;

/// The result of a draft-tree traversal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TreeAnswer {
    /// One row a node; null where the engine left it unwritten.
    pub masks: Vec<Option<Mask>>,
    /// The matcher's own mask after the call; null after EOS. Absent if the engine cannot show it.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub mask_after: Option<Option<Mask>>,
    /// The matcher's mask after each token of `then`; null after EOS or a token that it refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masks_then: Option<Vec<Option<Mask>>>,
}

impl TreeAnswer {
    /// An answer that says nothing of the matcher's state.
    pub fn new(masks: Vec<Option<Mask>>) -> Self {
        Self { masks, ..Self::default() }
    }
}

/// Tells a null from an absent field.
fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(field: D) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}
