//! What the C and Python interfaces share: one beam step, tree masker and matcher over both implementations.
//!
//! It is a private part of those interfaces, and may change in any release. Rust programs call `logitmus-cpu` and
//! `logitmus-cuda`.
#![doc(hidden)]

mod array;
mod beam;
mod constraint;
mod device;
mod error;
mod exclusive;
mod matchers;
mod sequences;
mod settings;
mod tree;
mod vocabulary;

pub use array::{Array, Element, Output};
pub use beam::{BeamOutputs, BeamStepper, Hypothesis};
pub use constraint::Constraint;
pub use device::{Device, Memory};
pub use error::{Error, Kind, Result};
pub use exclusive::Exclusive;
pub use logitmus_cuda::Stream;
pub use logitmus_protocol::reply::Finish;
pub use logitmus_protocol::request::ConstraintSpec;
pub use logitmus_protocol::{Profile, Token, limits};
pub use matchers::{Matcher, Matchers};
pub use sequences::Sequences;
pub use serde_json::Value;
pub use settings::{BeamSettings, parse_json, profile};
pub use tree::{Roots, TreeMasker};
pub use vocabulary::Vocabulary;
