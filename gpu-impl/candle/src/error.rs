use candle_core::{DType, DeviceLocation};
use logitmus_oracle::Refusal;

/// Whatever a user's processor, model or stop callback fails with.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. `tensor` says which tensor is at fault: an argument, or what user code returned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// A tensor has the wrong number of axes.
    #[error("{tensor}: the rank is {found}, but must be one of {expected:?}")]
    Rank { tensor: String, expected: &'static [usize], found: usize },
    /// Logits have no row, no position or no token.
    #[error("{tensor}: the {axis} axis is empty")]
    EmptyAxis { tensor: String, axis: &'static str },
    /// The last axis of logits is not the vocabulary.
    #[error("{tensor}: a row has {found} logits, but the vocabulary has {expected}")]
    Vocabulary { tensor: String, expected: usize, found: usize },
    /// A tensor's shape does not fit the rest of the call.
    #[error("{tensor}: the shape is {found:?}, but must be {expected:?}")]
    Shape { tensor: String, expected: Vec<usize>, found: Vec<usize> },
    /// A tensor has a dtype that would need a cast.
    #[error("{tensor}: the dtype is {found:?}, but must be one of {expected:?}")]
    Dtype { tensor: String, expected: &'static [DType], found: DType },
    /// A tensor is not on the CPU.
    #[error("{tensor}: the device is {found:?}, but must be the CPU")]
    Device { tensor: String, found: DeviceLocation },
    /// A tensor that must be contiguous is not.
    #[error("{tensor}: the strides are {found:?}, but must be contiguous")]
    Strides { tensor: String, found: Vec<usize> },
    /// A logit is NaN or +inf.
    #[error("{tensor}: token {token} of row {row} is {value}; only finite values and -inf are logits")]
    BadLogit { tensor: String, row: usize, token: usize, value: f32 },
    /// The specification refuses the input: a bad parameter, a malformed tree, a limit, no allowed token.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A processor failed. `index` is its place in the chain.
    #[error("processor {index} ({name}) failed: {source}")]
    Processor { index: usize, name: String, source: BoxError },
    /// The model failed. Steps count from 1.
    #[error("the model failed at step {step}: {source}")]
    Model { step: usize, source: BoxError },
    /// The stop callback failed.
    #[error("the stop callback failed at step {step}: {source}")]
    Stop { step: usize, source: BoxError },
    /// candle failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

/// Refuses an argument that has no meaning.
pub(crate) fn invalid(field: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Refusal::at(logitmus_oracle::Code::InvalidRequest, field, cause).into()
}
