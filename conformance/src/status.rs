//! The exit statuses that the commands share, besides 0.

/// The engine is at fault.
pub(crate) const FAULT: u8 = 1;
/// The run itself could not be made. clap gives the same status for a bad command line.
pub(crate) const NO_RUN: u8 = 2;
