use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ConstraintSpec, Hex, Parameter};
use crate::Token;

/// A script of calls to one grammar matcher.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Matcher {
    /// The number of tokens. A mask has one bit for each.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub vocab_size: usize,
    /// The ids that end a sequence.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub eos: Vec<Token>,
    /// The sequences that may be generated.
    pub constraint: ConstraintSpec,
    /// Each token's bytes, for text constraints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vocabulary: Option<Vec<Hex>>,
    /// The calls, in order.
    pub script: Vec<Action>,
    /// Where each mask is written, and then read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fill: Option<Fill>,
}

impl Matcher {
    /// A script for a matcher with no EOS.
    pub fn new(vocab_size: usize, constraint: ConstraintSpec, script: Vec<Action>) -> Self {
        Self { vocab_size, eos: Vec::new(), constraint, vocabulary: None, script, fill: None }
    }
}

/// One row of a view of a buffer of masks. The whole buffer comes back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fill {
    /// Rows of one length. The engine is given the words of each that a mask needs, so longer rows are strided.
    pub buffer: Vec<Vec<u32>>,
    /// The row to fill.
    #[serde(deserialize_with = "super::size::deserialize")]
    pub row: usize,
}

impl Fill {
    /// One row of a buffer.
    pub fn new(buffer: Vec<Vec<u32>>, row: usize) -> Self {
        Self { buffer, row }
    }
}

open_enum! {
    /// One call to a matcher.
    #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    pub enum Action, known as KnownAction<'a> {
        /// Accepts these tokens up to the first that is not allowed, which changes nothing.
        Accept(Vec<Token>),
        /// Undoes this many accepted tokens. An EOS counts as one.
        Rollback(usize),
    }
}

impl Action {
    #[doc(hidden)]
    pub fn parameter_mut(&mut self) -> Parameter<'_> {
        match self {
            Self::Accept(tokens) => Parameter::Tokens(tokens),
            Self::Rollback(count) => Parameter::Length(count),
        }
    }
}
