//! What an output shows beside its tokens: chunks of text, a stop, log-probabilities and counts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Finish;
use crate::request::Hex;
use crate::{Real, Token};

/// One piece of a stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Chunk {
    /// The text that it adds.
    pub text: String,
    /// Why the sequence ended, in the chunk that says so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish: Option<Finish>,
    /// The entries that it adds. They need not be those of its own text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logprobs: Vec<LogprobEntry>,
}

impl Chunk {
    /// A chunk without log-probabilities.
    pub fn new(text: impl Into<String>, finish: Option<Finish>) -> Self {
        Self { text: text.into(), finish, logprobs: Vec::new() }
    }
}

/// The stop that ended a sequence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a stop string, or a list of tokens")]
#[non_exhaustive]
pub enum Stop {
    /// One of `stop_strings`.
    String(String),
    /// One of `stop_sequences`, or an EOS id alone.
    Tokens(Vec<Token>),
}

/// The log-probabilities of one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LogprobEntry {
    /// That of the token that was generated.
    pub chosen: Logprob,
    /// Those of the best tokens, in any order. The chosen token may be listed beside them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<Logprob>,
}

impl LogprobEntry {
    /// The entry of one step.
    pub fn new(chosen: Logprob, top: Vec<Logprob>) -> Self {
        Self { chosen, top }
    }
}

/// A token's log-probability, with each name that the engine gives the token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Logprob {
    /// The natural logarithm, as the engine gives it: it may have -9999 or the like for -inf.
    pub value: Real,
    /// Its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// Its text. Any will do for a token whose bytes are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Hex>,
}

impl Logprob {
    /// A value whose token is yet to be named.
    pub fn new(value: f32) -> Self {
        Self { value: Real(value), token: None, text: None, bytes: None }
    }
}

/// An engine's count of tokens, for one output or for several together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens of the prompts of those outputs, each prompt counted once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<usize>,
    /// The tokens that were generated for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated: Option<usize>,
    /// How many outputs it covers: this one and those that follow in the answer, across prompts too.
    #[serde(default = "crate::request::once", skip_serializing_if = "crate::request::is_once")]
    pub outputs: usize,
}

impl Usage {
    /// The counts of one output.
    pub fn new(prompt: Option<usize>, generated: Option<usize>) -> Self {
        Self { prompt, generated, outputs: 1 }
    }
}
