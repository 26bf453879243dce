//! Vectorised LLM decoding on the CPU, bit for bit equal to the logitmus oracle.
//!
//! An engine calls [`BeamStepper`] with its own logits, [`TreeMasker`] with its draft trees, and a [`Matcher`]
//! token by token.
//! [`CpuBackend`] puts the same code behind the suite's `Backend`.
//!
//! ```
//! use logitmus_cpu::{BeamConfig, BeamStepper, Logits};
//!
//! let mut search = BeamStepper::new(&BeamConfig::new(4, 2, 3), &[vec![1]])?;
//! while !search.is_done() {
//!     // A model would reorder its cache by `search.parents()`, and run on `search.tokens()`.
//!     let values = [0.0_f32, 1.0, 3.0, 2.0].repeat(search.rows());
//!     search.step(&Logits::new(&values, search.rows(), 4, 4)?)?;
//! }
//! assert_eq!(search.results().remove(0)?[0].tokens, [2, 2, 2]);
//! # Ok::<(), logitmus_cpu::Error>(())
//! ```
#![forbid(unsafe_code)]

mod backend;
mod beam;
mod constraint;
mod error;
mod floor;
mod logits;
mod matcher;
mod simd;
mod threads;
mod tree;

pub use backend::CpuBackend;
pub use beam::{BeamConfig, BeamStepper};
pub use constraint::{ConstraintState, CpuConstraint, CpuVocabulary};
pub use error::{Error, Result};
pub use logits::{Logit, Logits};
pub use matcher::Matcher;
pub use tree::{DraftTrees, NodeStatus, TreeMasker};

// Tests and benchmarks need this; it may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::floor::Floor;
    pub use crate::simd::InstructionSet;
}
