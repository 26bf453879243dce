//! `logitmus-cuda` on tensors. Only `candle.rs` needs the `cuda` feature; the tests put the emulator in its place.

pub(crate) mod beam;
#[cfg(feature = "cuda")]
pub(crate) mod candle;
#[cfg(all(test, not(feature = "cuda")))]
mod emulated;
pub(crate) mod tree;

use candle_core::Tensor;
use logitmus_cuda::{Device, DeviceConstraint, DevicePtr, Stream};

use crate::Error;

/// The GPU that some tensors are on. All their work is queued on its one stream.
pub(crate) trait Gpu: Clone + Send + Sync + 'static {
    fn device(&self) -> &Device;

    fn stream(&self) -> Stream;

    /// The room that a grammar gets.
    fn room(&self) -> usize {
        DeviceConstraint::DEFAULT_ROOM
    }

    /// Where a tensor's storage starts. It holds for work that is queued before the tensor is dropped.
    fn storage_address(&self, name: &str, tensor: &Tensor) -> Result<u64, Error>;

    /// Queues a copy into a new tensor.
    ///
    /// # Safety
    /// `from` must hold `len` values until the copy has run.
    unsafe fn copy(&self, from: DevicePtr<u32>, len: usize) -> Result<Tensor, Error>;

    /// Queues a copy into a contiguous tensor of u32 or i32.
    ///
    /// # Safety
    /// `from` must hold as many values as it, until the copy has run.
    unsafe fn copy_into(&self, from: DevicePtr<u32>, bitmask: &Tensor) -> Result<(), Error>;
}

/// Waits, and says whether it is time to free a grammar's room.
fn is_crowded(gpu: &impl Gpu, constraint: &DeviceConstraint) -> Result<bool, Error> {
    Ok(constraint.room() > 0 && constraint.read_room_used(gpu.stream())? > constraint.room() / 2)
}

/// The address of the element at `offset` in a tensor's storage.
fn address(gpu: &impl Gpu, name: &str, tensor: &Tensor, offset: usize) -> Result<u64, Error> {
    Ok(gpu.storage_address(name, tensor)? + (offset * tensor.dtype().size_in_bytes()) as u64)
}
