//! What a backend answers. Each type is also its JSON form on the wire; unknown fields are ignored.

mod masks;
mod rows;
mod sequences;
mod shown;

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

pub use masks::{Mask, MatcherAnswer, MatcherStep, TreeAnswer};
pub use rows::{LogitsAnswer, SampleAnswer};
pub use sequences::{
    Accepted, BeamAnswer, Finish, GenerateAnswer, ObservedRow, ObservedStep, Output, VerifyAnswer,
};
pub use shown::{Chunk, Logprob, LogprobEntry, Stop, Usage};

use crate::{Greeting, Refusal};

open_enum! {
    /// The one reply that a request gets.
    #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
    #[serde(rename_all = "snake_case")]
    #[expect(
        clippy::large_enum_variant,
        reason = "a run has one greeting, and a box would burden every backend"
    )]
    pub enum Reply, known as KnownReply<'a> {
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

open_enum! {
    /// The answer to the request of the same name.
    #[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
    #[serde(untagged)]
    #[expect(
        clippy::large_enum_variant,
        reason = "a run has one greeting, and a box would burden every backend"
    )]
    pub enum Answer, known as KnownAnswer<'a> {
        /// The answer to `hello`.
        Hello(Greeting),
        /// The answer to `beam_search`.
        BeamSearch(BeamAnswer),
        /// The answer to `draft_tree`.
        DraftTree(TreeAnswer),
        /// The answer to `process`.
        Process(LogitsAnswer),
        /// The answer to `sample`.
        Sample(SampleAnswer),
        /// The answer to `generate`.
        Generate(GenerateAnswer),
        /// The answer to `verify`.
        Verify(VerifyAnswer),
        /// The answer to `apply_mask`.
        ApplyMask(LogitsAnswer),
        /// The answer to `matcher`.
        Matcher(MatcherAnswer),
    }
}
