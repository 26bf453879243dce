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
