//! What a fresh process made of a failure.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why the case alone may not repeat a failure, and what to run instead.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Retry {
    /// What the retries showed.
    pub outcome: RetryOutcome,
    /// The evidence, in words.
    pub message: String,
    /// The flags of `logitmus run` that select the case, and the earlier ones that it needs.
    pub selection: Vec<String>,
}

/// What the retries of a failure showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RetryOutcome {
    /// It always passed alone, and always failed after certain other cases.
    StateLeaks,
    /// The same requests, each time to a fresh process, both passed and failed.
    Random,
    /// It passed alone once, and was not looked into further.
    PassesAlone,
    /// It was not retried, in a run in which another failure passed alone.
    NotRetried,
}
