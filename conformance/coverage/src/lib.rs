//! What the cases should cover, what they do cover, and requests that are drawn to close the gap. See
//! `docs/coverage.md`.
//!
//! This crate is internal to logitmus, and may change in any release.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod draw;
mod fair;
mod fill;
mod model;
mod plan;
mod reading;
mod tally;
mod view;

pub use draw::{draw, tidy};
pub use fill::fill;
pub use model::{Class, Model, Point};
pub use plan::Plan;
pub use tally::{Goal, Kind, Tally};
