//! Logit processors, sampling, beam search and draft-tree masks over [candle](candle_core) tensors, equal bit
//! for bit to the logitmus specification. A [`BeamSearch`] and a [`TreeMasker`] run on the CPU, or on a GPU with
//! the `cuda` feature. Everything else takes tensors on the CPU.
//!
//! ```
//! use logitmus_candle::candle_core::{Device, Tensor};
//! use logitmus_candle::{BoxError, Chain, History, LogitProcessor, Processor, Sampler};
//!
//! /// Cools the distribution once a row has generated two tokens.
//! struct Cooling;
//!
//! impl LogitProcessor for Cooling {
//!     fn process(&mut self, logits: &Tensor, histories: &[History]) -> Result<Tensor, BoxError> {
//!         let factors = histories.iter().map(|history| if history.generated.len() < 2 { 1.0_f32 } else { 4.0 });
//!         Ok(logits.broadcast_mul(&Tensor::from_iter(factors, logits.device())?.unsqueeze(1)?)?)
//!     }
//! }
//!
//! let mut chain = Chain::new(4)
//!     .then(Processor::RepetitionPenalty { penalty: 2.0 })
//!     .then(Cooling)
//!     .then(Processor::TopP { p: 0.9 });
//! let logits = Tensor::new(&[[3.0_f32, 2.5, 0.0, -1.0]], &Device::Cpu)?;
//! let tokens = Sampler::seeded(7).sample(&mut chain, &logits, &[History::new(&[0], &[2, 3])])?;
//! assert_eq!(tokens, [1]);
//! # Ok::<(), logitmus_candle::Error>(())
//! ```
#![deny(unsafe_code)]

// The tests that are shared with other binaries call this crate by its name.
#[cfg(test)]
extern crate self as logitmus_candle;

mod beam;
mod chain;
mod check;
mod error;
#[cfg(any(test, feature = "cuda"))]
#[expect(unsafe_code, reason = "kernels take addresses")]
mod gpu;
mod logits;
mod processor;
mod sampler;
mod tree;

pub use beam::{BeamConfig, BeamSearch, BeamStepper, Continuation, Hypothesis};
pub use candle_core;
pub use chain::Chain;
pub use error::{BoxError, Error};
pub use logitmus_common::step::Error as BackendError;
pub use logitmus_protocol::reply::Finish;
pub use logitmus_protocol::request::{ConstraintSpec, EarlyStopping, Hex, Processor};
pub use logitmus_protocol::{Code, Constraint, Profile, Real, Refusal, Token};
pub use processor::{History, LogitProcessor, from_fn};
pub use sampler::Sampler;
pub use tree::{DraftTree, TreeMasker};
