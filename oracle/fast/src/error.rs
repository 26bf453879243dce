//! What a caller can be refused.

use logitmus_oracle::Refusal;

/// Why a call, or one prompt's search, gave no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The specification refuses the request.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The request is lawful, but some part of it has no fast path.
    #[error("{field}: {message}")]
    Unsupported {
        /// The field or choice at fault.
        field: String,
        /// Why not.
        message: String,
    },
    /// A step read NaN or +inf from the logits, which ended that prompt's search.
    #[error("the logits of prompt {prompt} held NaN or +inf at step {step}")]
    BadLogit {
        /// The prompt's index in the batch.
        prompt: usize,
        /// The step, from 1.
        step: usize,
    },
    /// An argument does not fit the operation.
    #[error("{0}")]
    InvalidArgument(String),
    /// The system would not start the threads that were asked for.
    #[error("no threads could be started: {0}")]
    Threads(String),
}

/// The result of anything that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn unsupported(field: impl Into<String>, what: impl std::fmt::Display) -> Self {
        Self::Unsupported { field: field.into(), message: format!("{what} has no fast path on the CPU") }
    }
}

/// Refuses an argument unless `holds`.
pub(crate) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::InvalidArgument(message()))
}
