//! What can go wrong on the host's side.

use std::fmt::Display;

use cudarc::driver::sys::CUresult;
pub(crate) use logitmus_common::step::checks::require;
pub use logitmus_common::step::{Error, Result, RowFault};

use crate::device::describe;

/// `RowFault` in row.cuh.
pub(crate) fn row_fault(code: u32) -> Option<RowFault> {
    use RowFault::*;
    [NothingAllowed, BadLogit, BadHistory, BadDraw, BadTree, OverLimit]
        .get((code as usize).checked_sub(1)?)
        .copied()
}

/// Declines a size that is beyond what the kernels are built for.
pub(crate) fn supported_up_to(field: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        return Err(Error::unsupported(field, format!("{size} is over the CUDA kernels' limit of {limit}")));
    }
    Ok(())
}

/// Begins the message of a constraint that is declined because it, or a sequence, passes a limit of docs/cuda.md.
#[doc(hidden)]
pub const OVER_A_LIMIT: &str = "over a stated limit of the CUDA kernels";

pub(crate) fn over_a_limit(cause: impl Display) -> Error {
    Error::unsupported("constraint", format!("{OVER_A_LIMIT}: {cause}"))
}

pub(crate) trait During {
    fn during(self, action: impl Display) -> Result<()>;
}

impl During for CUresult {
    fn during(self, action: impl Display) -> Result<()> {
        match self {
            Self::CUDA_SUCCESS => Ok(()),
            Self::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::out_of_memory(action.to_string())),
            Self::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Err(Error::Unavailable(format!(
                "the NVIDIA driver is too old to compile the kernels, which need CUDA 12.0: {}",
                describe(self)
            ))),
            _ => Err(Error::driver(action.to_string(), format!("{} ({self:?})", describe(self)))),
        }
    }
}
