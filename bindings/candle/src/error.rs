use candle_core::{DType, DeviceLocation};
use logitmus_common::step;
use logitmus_protocol::Refusal;

/// Whatever a user's processor or stop callback fails with.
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
    /// A tensor is on the wrong device.
    #[error("{tensor}: the device is {found:?}, but must be {expected:?}")]
    Device { tensor: String, expected: DeviceLocation, found: DeviceLocation },
    /// Nothing in this build runs on that device.
    #[error("{device:?} is not supported: only the CPU is, and CUDA with logitmus-candle's `cuda` feature")]
    NoBackend { device: DeviceLocation },
    /// A tensor that must be contiguous is not.
    #[error("{tensor}: the strides are {found:?}, but must be contiguous")]
    Strides { tensor: String, found: Vec<usize> },
    /// Logits cannot be read where they lie.
    #[error("{tensor}: the strides are {found:?}, but each row must be contiguous and no two may overlap")]
    RowStrides { tensor: String, found: Vec<usize> },
    /// A beam step read NaN or +inf, which ended that prompt's search. Steps count from 1.
    #[error("the logits of prompt {prompt} held NaN or +inf at step {step}")]
    BadBeamLogit { prompt: usize, step: usize },
    /// A logit is NaN or +inf.
    #[error("{tensor}: token {token} of row {row} is {value}; only finite values and -inf are logits")]
    BadLogit { tensor: String, row: usize, token: usize, value: f32 },
    /// The specification refuses the input: a bad parameter, a malformed tree, a limit, no allowed token.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A processor failed. `index` is its place in the chain.
    #[error("processor {index} ({name}) failed: {source}")]
    Processor { index: usize, name: String, source: BoxError },
    /// The stop callback failed.
    #[error("the stop callback failed at step {step}: {source}")]
    Stop { step: usize, source: BoxError },
    /// `logitmus-cpu` or `logitmus-cuda` failed, or does not support a setting.
    #[error(transparent)]
    Backend(step::Error),
    /// candle failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl From<step::Error> for Error {
    fn from(error: step::Error) -> Self {
        match error {
            step::Error::Refused(refusal) => Self::Refused(refusal),
            step::Error::BadLogit { prompt, step } => Self::BadBeamLogit { prompt, step },
            other => Self::Backend(other),
        }
    }
}

/// Refuses an argument that has no meaning.
pub(crate) fn invalid(field: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Refusal::at(logitmus_protocol::Code::InvalidRequest, field, cause).into()
}
