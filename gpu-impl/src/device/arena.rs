//! Owns the many buffers that a kernel's argument points into.

use logitmus_protocol::Token;

use super::{Buffer, Device, DevicePtr, Plain, Stream};
use crate::error::{Result, supported_up_to};

/// Buffers that live and die together.
#[derive(Debug)]
pub(crate) struct Arena {
    device: Device,
    buffers: Vec<Buffer<u8>>,
}

/// `Sequences` in sequences.cuh, or of bytes, `Texts`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SequencesArgs<T = Token> {
    starts: DevicePtr<u32>,
    items: DevicePtr<T>,
    pub count: u64,
}

impl Arena {
    pub(crate) fn new(device: &Device) -> Self {
        Self { device: device.clone(), buffers: Vec::new() }
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// The bytes that it holds.
    pub(crate) fn bytes(&self) -> usize {
        self.buffers.iter().map(Buffer::len).sum()
    }

    /// An array of this shape, whose values are arbitrary.
    pub(crate) fn allocate<T: Plain>(&mut self, shape: &[usize]) -> Result<DevicePtr<T>> {
        let len = shape.iter().fold(1_usize, |len, &extent| len.saturating_mul(extent));
        self.keep(len, |device| device.allocate(len))
    }

    /// An array of zeros. It waits, so that any stream may use it.
    pub(crate) fn zeroed<T: Plain>(&mut self, len: usize) -> Result<DevicePtr<T>> {
        self.keep(len, |device| {
            let mut buffer = device.allocate(len)?;
            buffer.fill_bytes(0, Stream::DEFAULT)?;
            device.synchronize(Stream::DEFAULT).map(|()| buffer)
        })
    }

    pub(crate) fn upload<T: Plain>(&mut self, values: &[T]) -> Result<DevicePtr<T>> {
        self.keep(values.len(), |device| device.upload(values))
    }

    pub(crate) fn upload_sequences<T: Plain>(
        &mut self,
        sequences: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<SequencesArgs<T>> {
        let (mut starts, mut tokens) = (vec![0], Vec::new());
        for sequence in sequences {
            tokens.extend_from_slice(sequence.as_ref());
            supported_up_to("the tokens of a list of sequences", tokens.len(), i32::MAX as usize)?;
            starts.push(tokens.len() as u32);
        }
        self.upload_lists(&starts, &tokens)
    }

    /// List n is `items[starts[n]..starts[n + 1]]`.
    pub(crate) fn upload_lists<T: Plain>(&mut self, starts: &[u32], items: &[T]) -> Result<SequencesArgs<T>> {
        Ok(SequencesArgs {
            starts: self.upload(starts)?,
            items: self.upload(items)?,
            count: starts.len() as u64 - 1,
        })
    }

    fn keep<T: Plain>(
        &mut self,
        len: usize,
        make: impl FnOnce(&Device) -> Result<Buffer<T>>,
    ) -> Result<DevicePtr<T>> {
        if len == 0 {
            return Ok(DevicePtr::default());
        }
        let buffer = make(&self.device)?;
        let ptr = buffer.ptr();
        self.buffers.push(buffer.into_bytes());
        Ok(ptr)
    }
}
