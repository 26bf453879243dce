//! candle's CUDA device. It and `logitmus-cuda` both use the GPU's primary context, so they share addresses.

use std::sync::Arc;

use candle_core::backend::BackendDevice;
use candle_core::cuda::cudarc::driver::{self, CudaStream, DevicePtr as _, DevicePtrMut as _};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::op::BackpropOp;
use candle_core::{CudaDevice, CudaStorage, Storage, Tensor};
use logitmus_cuda::{Device, DevicePtr, Stream};

use super::{Gpu, address};
use crate::Error;
use crate::error::invalid;

#[derive(Clone)]
pub(crate) struct CandleGpu {
    ours: Device,
    theirs: CudaDevice,
    stream: Arc<CudaStream>,
}

impl CandleGpu {
    pub(crate) fn open(device: &CudaDevice) -> Result<Self, Error> {
        let stream = device.cuda_stream();
        Ok(Self { ours: Device::gpu(stream.context().ordinal())?, theirs: device.clone(), stream })
    }
}

impl Gpu for CandleGpu {
    fn device(&self) -> &Device {
        &self.ours
    }

    fn stream(&self) -> Stream {
        // SAFETY: `self` keeps the stream alive, and the result is used at once.
        unsafe { Stream::from_raw(self.stream.cu_stream().cast()) }
    }

    fn storage_address(&self, name: &str, tensor: &Tensor) -> Result<u64, Error> {
        let (storage, _) = tensor.storage_and_layout();
        let slice = match &*storage {
            Storage::Cuda(storage) if storage.device.same_device(&self.theirs) => &storage.slice,
            _ => {
                return Err(invalid(name, "belongs to another candle Device, which may have another stream"));
            }
        };
        // cudarc frees a slice in the order of its stream, which is ours.
        Ok(match slice {
            CudaStorageSlice::F32(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::F16(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::BF16(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::U32(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::I32(slice) => slice.device_ptr(&self.stream).0,
            CudaStorageSlice::I64(slice) => slice.device_ptr(&self.stream).0,
            _ => unreachable!("the dtype was checked"),
        })
    }

    unsafe fn copy(&self, from: DevicePtr<u32>, len: usize) -> Result<Tensor, Error> {
        // SAFETY: the caller vouches for the source, and the copy fills the whole of the new slice.
        let slice = unsafe {
            let mut slice = self.theirs.alloc::<u32>(len)?;
            let (to, written) = slice.device_ptr_mut(&self.stream);
            let bytes = len * size_of::<u32>();
            driver::result::memcpy_dtod_async(to, from.address(), bytes, self.stream.cu_stream()).w()?;
            drop(written);
            slice
        };
        let storage = Storage::Cuda(CudaStorage::wrap_cuda_slice(slice, self.theirs.clone()));
        Ok(Tensor::from_storage(storage, len, BackpropOp::none(), false))
    }

    // Not by `slice_set`, for which candle has no kernel of i32.
    unsafe fn copy_into(&self, from: DevicePtr<u32>, bitmask: &Tensor) -> Result<(), Error> {
        let to = address(self, "bitmask", bitmask, bitmask.layout().start_offset())?;
        let bytes = bitmask.elem_count() * size_of::<u32>();
        // SAFETY: the caller vouches for the source, and the tensor has that many bytes from there.
        unsafe { driver::result::memcpy_dtod_async(to, from.address(), bytes, self.stream.cu_stream()) }
            .w()?;
        Ok(())
    }
}
