//! Answers about single rows of logits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Token;
use crate::request::Logits;

/// The logits of a request, after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LogitsAnswer {
    /// In the shape that they came in.
    pub logits: Logits,
}

impl LogitsAnswer {
    /// The changed logits.
    pub fn new(logits: Logits) -> Self {
        Self { logits }
    }
}

/// The result of sampling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SampleAnswer {
    /// For each row, its `count` tokens.
    pub tokens: Vec<Vec<Token>>,
    /// For each row, the tokens that were not banned, in any order, if the engine can show them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub support: Option<Vec<Vec<Token>>>,
}

impl SampleAnswer {
    /// An answer that does not show its support.
    pub fn new(tokens: Vec<Vec<Token>>) -> Self {
        Self { tokens, support: None }
    }
}
