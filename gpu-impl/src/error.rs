//! What can go wrong on the host's side.

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;
use logitmus_oracle::Refusal;

/// A failure to use the device, or an argument that was refused before it reached a kernel.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no driver or no device, or one of them is too old.
    #[error("{0}")]
    Unavailable(String),
    /// The device has too little free memory.
    #[error("the device is out of memory: {bytes} more bytes were needed")]
    OutOfMemory {
        /// The size of the allocation that failed.
        bytes: usize,
    },
    /// The specification refuses the request.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The request is lawful, but the kernels do not handle some part of it.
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
    /// The device could not choose a token for one member of a batch. The others are not affected.
    #[error("member {row} of the batch: {fault}")]
    Row {
        /// The index of the row, the sequence or the tree.
        row: usize,
        /// Why not.
        fault: RowFault,
    },
    /// An argument does not fit the operation.
    #[error("{0}")]
    InvalidArgument(String),
    /// The driver reported a failure. Under the emulator, the cause names the kernel and the thread.
    #[error("{action} failed: {cause}")]
    Driver {
        /// What the host was doing.
        action: &'static str,
        /// The driver's description and status.
        cause: String,
    },
}

/// Why a row gives no token. On the device it is a `u32`, numbered from 1 in this order; 0 is a sound row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RowFault {
    /// Every value is -inf.
    #[error("every token is banned")]
    NothingAllowed,
    /// A logit is NaN or +inf.
    #[error("a logit is NaN or +inf")]
    BadLogit,
    /// The history is longer than its row, or holds a token outside the vocabulary.
    #[error("the history is longer than its row, or holds a token outside the vocabulary")]
    BadHistory,
    /// A draw is NaN, negative, or at least 1.
    #[error("a draw is not from 0 up to but not including 1")]
    BadDraw,
    /// The arrays are no tree, or the accepted path has more nodes than `levels`.
    #[error("the arrays are no tree, or it is deeper than its levels")]
    BadTree,
}

impl RowFault {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        let faults = [Self::NothingAllowed, Self::BadLogit, Self::BadHistory, Self::BadDraw, Self::BadTree];
        faults.get((code as usize).checked_sub(1)?).copied()
    }
}

/// The result of anything that uses the device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn unsupported(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Unsupported { field: field.into(), message: message.into() }
    }
}

/// Declines a size that is beyond what the kernels are built for.
pub(crate) fn supported_up_to(field: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        return Err(Error::unsupported(field, format!("{size} is over the CUDA kernels' limit of {limit}")));
    }
    Ok(())
}

pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T>;
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, action: &'static str) -> Result<T> {
        self.map_err(|error| {
            let text = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
            match error.0 {
                CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU | CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => {
                    Error::Unavailable(format!(
                        "the kernels need CUDA 12.0 and compute capability 7.5: {text}"
                    ))
                }
                status => Error::Driver { action, cause: format!("{text} ({status:?})") },
            }
        })
    }
}

/// Refuses an argument unless `holds`.
pub(crate) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidArgument(message())) }
}
