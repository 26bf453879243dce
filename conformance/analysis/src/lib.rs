//! What the judge, the fuzzer, the exporter and the claims of cases work out about a request, each in one place.
//!
//! This crate is internal to logitmus, and may change in any release.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

pub mod batch;
pub mod closeness;
pub mod cuts;
pub mod features;
pub mod leaves;
pub mod list;
pub mod live;
pub mod nodes;
pub mod renumber;
pub mod smaller;
pub mod texts;
pub mod tolerance;
pub mod trace;
pub mod walk;
