//! Device memory.

use std::marker::PhantomData;

use super::{Device, Stream, driver};
use crate::error::{During, Result, require};

/// A type that can be copied to and from the device.
///
/// # Safety
/// Every bit pattern must be a value of it, and it must have no padding.
pub unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($number:ty),*) => {
        // SAFETY: every bit pattern is a number.
        $(unsafe impl Plain for $number {})*
    };
}
plain!(u8, u16, u32, u64, i32, i64, f32, f64);
// SAFETY: an array has no bytes but its elements'.
unsafe impl<T: Plain, const LEN: usize> Plain for [T; LEN] {}

/// The device address of some `T`s: a typed `CUdeviceptr`.
#[repr(transparent)]
#[derive(Debug, PartialEq, Eq)]
pub struct DevicePtr<T>(u64, PhantomData<T>);

impl<T> Clone for DevicePtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Copy for DevicePtr<T> {}

impl<T> Default for DevicePtr<T> {
    fn default() -> Self {
        Self::new(0)
    }
}

impl<T> DevicePtr<T> {
    /// Wraps an address.
    pub const fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The address.
    pub const fn address(self) -> u64 {
        self.0
    }

    /// The address `count` elements further on. If there is none, every step refuses the result.
    pub const fn offset(self, count: usize) -> Self {
        Self::new(self.0.saturating_add((count as u64).saturating_mul(size_of::<T>() as u64)))
    }

    /// Refuses an address at which no array of this shape can lie. An empty one may lie anywhere.
    pub(crate) fn require(self, name: &str, shape: &[usize]) -> Result<()> {
        let (address, alignment) = (self.0, align_of::<T>());
        let len = shape.iter().fold(1_usize, |len, &extent| len.saturating_mul(extent));
        if len == 0 {
            return Ok(());
        }
        require(address != 0, || format!("{name}: the address is null"))?;
        require(self.offset(len).0 < u64::MAX, || {
            format!("{name}: {shape:?} values at {address:#x} would pass the end of memory")
        })?;
        require(address.is_multiple_of(alignment as u64), || {
            format!("{name}: the address {address:#x} is not a multiple of {alignment}")
        })
    }
}

/// Device memory that is freed when dropped.
#[derive(Debug)]
pub struct Buffer<T> {
    memory: Allocation,
    len: usize,
    element: PhantomData<T>,
}

#[derive(Debug)]
struct Allocation {
    device: Device,
    address: u64,
}

impl Device {
    /// Allocates `len` elements, whose values are arbitrary.
    pub fn allocate<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        self.0.bind()?;
        let (mut address, bytes) = (0, len.saturating_mul(size_of::<T>()));
        // SAFETY: any contents are valid for a `Plain` type. The driver refuses a size of 0.
        unsafe { driver::cuMemAlloc_v2(&mut address, bytes.max(1)) }
            .during(format_args!("allocating {bytes} bytes"))?;
        Ok(Buffer { memory: Allocation { device: self.clone(), address }, len, element: PhantomData })
    }

    /// Copies `values` to a new buffer, and waits, so that any stream may use it.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        buffer.write(values, Stream::DEFAULT)?;
        Ok(buffer)
    }

    /// Queues a fill of every byte of `len` elements.
    ///
    /// # Safety
    /// `to` must point to that many elements on this device.
    pub(crate) unsafe fn fill_bytes<T: Plain>(
        &self,
        to: DevicePtr<T>,
        len: usize,
        byte: u8,
        stream: Stream,
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        self.0.bind()?;
        // SAFETY: as the caller promises.
        unsafe { driver::cuMemsetD8Async(to.0, byte, len * size_of::<T>(), stream.raw()) }
            .during("filling device memory")
    }

    /// Waits for the work on `stream`, and copies `len` elements to the host.
    ///
    /// # Safety
    /// `from` must point to that many elements on this device.
    pub unsafe fn download<T: Plain>(
        &self,
        from: DevicePtr<T>,
        len: usize,
        stream: Stream,
    ) -> Result<Vec<T>> {
        from.require("from", &[len])?;
        self.0.bind()?;
        // SAFETY: zero bytes are a value of a `Plain` type.
        let mut values: Vec<T> = vec![unsafe { std::mem::zeroed() }; len];
        if len > 0 {
            // SAFETY: the caller vouches for the source, and `values` outlives the wait below.
            unsafe {
                driver::cuMemcpyDtoHAsync_v2(
                    values.as_mut_ptr().cast(),
                    from.0,
                    len * size_of::<T>(),
                    stream.raw(),
                )
            }
            .during("copying from the device")?;
        }
        self.synchronize(stream)?;
        Ok(values)
    }
}

impl<T: Plain> Buffer<T> {
    /// The address of the first element.
    pub fn ptr(&self) -> DevicePtr<T> {
        DevicePtr::new(self.memory.address)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn into_bytes(self) -> Buffer<u8> {
        Buffer { memory: self.memory, len: self.len * size_of::<T>(), element: PhantomData }
    }

    /// Waits for the work on `stream`, and copies the buffer to the host.
    pub fn read(&self, stream: Stream) -> Result<Vec<T>> {
        // SAFETY: the buffer has `len` elements.
        unsafe { self.memory.device.download(self.ptr(), self.len, stream) }
    }

    /// Overwrites the start of the buffer after the work on `stream`, and waits.
    pub fn write(&mut self, values: &[T], stream: Stream) -> Result<()> {
        require(values.len() <= self.len, || {
            format!("{} values do not fit a buffer of {}", values.len(), self.len)
        })?;
        if values.is_empty() {
            return Ok(());
        }
        self.memory.device.0.bind()?;
        let (to, from) = (self.memory.address, values.as_ptr().cast());
        // SAFETY: the values fit, and outlive the wait below.
        unsafe { driver::cuMemcpyHtoDAsync_v2(to, from, size_of_val(values), stream.raw()) }
            .during("copying to the device")?;
        self.memory.device.synchronize(stream)
    }

    /// Queues a fill of every byte.
    pub fn fill_bytes(&mut self, byte: u8, stream: Stream) -> Result<()> {
        // SAFETY: the range is the buffer's own.
        unsafe { self.memory.device.fill_bytes(self.ptr(), self.len, byte, stream) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address is ours, and cuMemFree waits for the work that still uses it.
        self.device.0.release(|| unsafe { driver::cuMemFree_v2(self.address) });
    }
}
