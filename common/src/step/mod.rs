//! The settings, statuses and errors that the step interfaces on the CPU, on CUDA and over tensors share.
//!
//! Each of those crates re-exports the ones that its own calls take and give.

mod beam;
mod error;
mod tree;

pub use beam::BeamConfig;
pub use error::{Error, Result, RowFault};
pub use tree::NodeStatus;

#[doc(hidden)]
pub mod checks;

/// Why a step interface declines a late constraint under some profiles.
#[doc(hidden)]
pub const CHOICE_BEFORE_MARKER: &str =
    "here a late constraint needs the reference's `stop.eos_before_marker` and `stop.before_marker`";
