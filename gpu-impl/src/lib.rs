//! Beam search and draft-tree traversal on the GPU, bit for bit equal to the logitmus oracle.
#![allow(dead_code, unused_imports, unused_macros)]

mod device;
mod error;
mod logits;

pub use device::{Buffer, Device, DevicePtr, Emulation, Plain, Stream};
pub use error::{Error, Result};
pub use logits::{Dtype, Logits, MAX_VOCAB};
