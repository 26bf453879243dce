//! Tests of all that lies under `candle.rs`. CPU tensors stand for CUDA ones, and the emulator for the GPU.

#[path = "../../tests/common/mod.rs"]
mod common;

use std::sync::{Arc, Mutex};

use candle_core::Device::Cpu;
use candle_core::{CpuStorage, Storage, Tensor};
use half::slice::HalfFloatSliceExt;
use logitmus_cuda::{Buffer, Device, DevicePtr, Emulation, Plain, Stream};

use super::Gpu;
use crate::{BeamConfig, BeamSearch, Error};

/// It checks every access, so a wrong offset or stride that leaves the storage fails too.
#[derive(Clone)]
struct Emulated {
    device: Device,
    /// Copies of whole storages.
    uploads: Arc<Mutex<Vec<Box<dyn Send>>>>,
}

impl Emulated {
    fn new() -> Self {
        Self {
            device: Device::emulator(Emulation { seed: 1, checked: true }).unwrap(),
            uploads: Arc::default(),
        }
    }

    fn upload<T: Plain + Send + 'static>(&self, values: &[T]) -> Result<u64, Error> {
        let buffer: Buffer<T> = self.device.upload(values)?;
        let address = buffer.ptr().address();
        self.uploads.lock().unwrap().push(Box::new(buffer));
        Ok(address)
    }
}

impl Gpu for Emulated {
    fn device(&self) -> &Device {
        &self.device
    }

    fn stream(&self) -> Stream {
        Stream::DEFAULT
    }

    fn storage_address(&self, _: &str, tensor: &Tensor) -> Result<u64, Error> {
        match &*tensor.storage_and_layout().0 {
            Storage::Cpu(CpuStorage::F32(values)) => self.upload(values),
            Storage::Cpu(CpuStorage::F16(values)) => self.upload(values.reinterpret_cast()),
            Storage::Cpu(CpuStorage::BF16(values)) => self.upload(values.reinterpret_cast()),
            _ => unreachable!("the dtype was checked"),
        }
    }

    unsafe fn copy(&self, from: DevicePtr<u32>, len: usize) -> Result<Tensor, Error> {
        // SAFETY: the caller vouches for the source.
        Ok(Tensor::new(unsafe { self.device.download(from, len, self.stream()) }?, &Cpu)?)
    }
}

fn prepare(config: BeamConfig) -> BeamSearch {
    let backend = super::beam::starter(Emulated::new(), &config).unwrap();
    BeamSearch { config, device: Cpu, backend }
}

#[test]
fn searches_equal_the_oracle_bit_for_bit() {
    common::beam::assert_equals_the_oracle(60, &Cpu, prepare);
}

#[test]
fn a_bad_logit_ends_only_its_prompt() {
    let stepper = prepare(BeamConfig::new(3, 2, 1)).start(&[vec![0], vec![0]]).unwrap();
    common::beam::assert_a_bad_logit_ends_only_its_prompt(stepper, &Cpu);
}

#[test]
fn a_limit_of_the_kernels_is_an_error() {
    let error = prepare(BeamConfig::new(3, logitmus_cuda::MAX_WIDTH + 1, 1)).start(&[vec![0]]).err().unwrap();
    assert!(matches!(&error, Error::Backend(_)) && error.to_string().starts_with("beam_width: "), "{error}");
}
