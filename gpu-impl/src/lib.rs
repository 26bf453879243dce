//! LLM decoding on the GPU, bit for bit equal to the logitmus oracle.
//!
//! An engine calls [`BeamStepper`], [`Generator`], [`Sampler`], [`Verifier`], [`TreeMasker`], [`Matchers`] and
//! [`MaskApplier`] with its own device pointers and streams. [`CudaBackend`] puts the same code behind the
//! suite's `Backend`. Only a driver is needed. Constraints, processors and profiles come from `logitmus-oracle`.
//!
//! ```
//! use logitmus_cuda::{BeamConfig, BeamStepper, Device, Dtype, Logits, Stream};
//!
//! let device = Device::gpu(0);
//! # let device = device.or_else(|_| Device::emulator(Default::default()));
//! let device = device?;
//! let mut search = BeamStepper::new(&device, &BeamConfig::new(4, 2, 3), &[vec![1]])?;
//!
//! // A model would write these at each step, from `search.tokens()` and `search.cache_indirection()`.
//! let buffer = device.upload(&[[0.0_f32, 1.0, 3.0, 2.0]; 2])?;
//! let logits = Logits::new(buffer.ptr().address(), Dtype::F32, 2, 4, 4)?;
//! while !search.is_done(Stream::DEFAULT)? {
//!     // SAFETY: `buffer` outlives the step.
//!     unsafe { search.step(&logits, Stream::DEFAULT) }?;
//! }
//! assert_eq!(search.results(Stream::DEFAULT)?.remove(0)?[0].tokens, [2, 2, 2]);
//! # Ok::<(), logitmus_cuda::Error>(())
//! ```

mod backend;
mod beam;
mod choices;
mod constraint;
mod device;
mod error;
mod generate;
mod grammar;
mod logits;
mod mask;
mod matcher;
mod rows;
mod stop_strings;
mod tree;
mod verify;

pub use backend::CudaBackend;
pub use beam::{BeamConfig, BeamStepper, MAX_WIDTH};
pub use constraint::DeviceConstraint;
#[doc(hidden)]
pub use device::timing;
pub use device::{Buffer, Device, DevicePtr, Emulation, Plain, Stream};
#[doc(hidden)]
pub use error::OVER_A_LIMIT;
pub use error::{Error, Result, RowFault};
pub use generate::{GenerateConfig, Generator};
pub use grammar::LiveStates;
pub use logitmus_protocol::Dtype;
pub use logits::Logits;
pub use mask::{Bitmasks, MaskApplier};
pub use matcher::Matchers;
pub use rows::{Histories, Sampler, SamplerConfig};
pub use tree::{DraftTrees, NodeStatus, TreeFault, TreeMasker};
pub use verify::{Verifier, VerifyConfig};
