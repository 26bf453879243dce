//! What can go wrong on the host's side.

use std::fmt::Display;

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;
pub(crate) use logitmus_common::step::checks::require;
pub use logitmus_common::step::{Error, Result, RowFault};

/// `RowFault` in row.cuh.
pub(crate) fn row_fault(code: u32) -> Option<RowFault> {
    use RowFault::*;
    [NothingAllowed, BadLogit, BadHistory, BadDraw, BadTree].get((code as usize).checked_sub(1)?).copied()
}

/// Declines a size that is beyond what the kernels are built for.
pub(crate) fn supported_up_to(field: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        return Err(Error::unsupported(field, format!("{size} is over the CUDA kernels' limit of {limit}")));
    }
    Ok(())
}

pub(crate) fn refuse_stop_strings(stop_strings: &[String]) -> Result<()> {
    if stop_strings.is_empty() {
        return Ok(());
    }
    Err(Error::unsupported("stop_strings", "the CUDA kernels see tokens, not text"))
}

pub(crate) trait During<T> {
    fn during(self, action: impl Display) -> Result<T>;
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, action: impl Display) -> Result<T> {
        self.map_err(|error| {
            let text = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
            match error.0 {
                CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::out_of_memory(action.to_string()),
                CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => Error::Unavailable(format!(
                    "the NVIDIA driver is too old to compile the kernels, which need CUDA 12.0: {text}"
                )),
                status => Error::driver(action.to_string(), format!("{text} ({status:?})")),
            }
        })
    }
}
