//! What the logitmus oracle and both of its implementations need alike, so that neither depends on the oracle.
//!
//! This crate is internal to logitmus, and may change in any release. Use [`step`] through the crate whose calls
//! take and give those types.
#![forbid(unsafe_code)]

mod hash;
pub mod step;

// The other logitmus crates need these; they may change in any release.
#[doc(hidden)]
pub mod arithmetic;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod prompted;
