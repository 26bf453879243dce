//! Tests of all that lies under `candle.rs`. CPU tensors stand for CUDA ones, and the emulator for the GPU.

#[path = "../../tests/common/mod.rs"]
mod common;

use std::sync::{Arc, Mutex};

use candle_core::Device::Cpu;
use candle_core::{CpuStorage, Storage, Tensor};
use half::slice::HalfFloatSliceExt;
use logitmus_cuda::{Buffer, Device, DevicePtr, Emulation, Plain, Stream};

use super::Gpu;
use crate::tree::set_on_cpu;
use crate::{BeamConfig, BeamSearch, Constraint, ConstraintSpec, Error, Token, TreeMasker};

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

    /// Small enough for a test to fill.
    fn room(&self) -> usize {
        256
    }

    fn storage_address(&self, _: &str, tensor: &Tensor) -> Result<u64, Error> {
        match &*tensor.storage_and_layout().0 {
            Storage::Cpu(CpuStorage::F32(values)) => self.upload(values),
            Storage::Cpu(CpuStorage::F16(values)) => self.upload(values.reinterpret_cast()),
            Storage::Cpu(CpuStorage::BF16(values)) => self.upload(values.reinterpret_cast()),
            Storage::Cpu(CpuStorage::I64(values)) => self.upload(values),
            _ => unreachable!("the dtype was checked"),
        }
    }

    unsafe fn copy(&self, from: DevicePtr<u32>, len: usize) -> Result<Tensor, Error> {
        // SAFETY: the caller vouches for the source.
        Ok(Tensor::new(unsafe { self.device.download(from, len, self.stream()) }?, &Cpu)?)
    }

    unsafe fn copy_into(&self, from: DevicePtr<u32>, bitmask: &Tensor) -> Result<(), Error> {
        // SAFETY: the caller vouches for the source.
        set_on_cpu(bitmask, unsafe { self.device.download(from, bitmask.elem_count(), self.stream()) }?)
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

fn masker(constraint: &Constraint) -> TreeMasker<'_> {
    TreeMasker { constraint, device: Cpu, follower: super::tree::start(Emulated::new(), constraint).unwrap() }
}

#[test]
fn trees_equal_the_oracle() {
    common::tree::assert_equals_the_oracle(60, &Cpu, masker);
    common::tree::assert_text_equals_the_oracle(&Cpu, masker);
    common::tree::assert_an_error_changes_nothing(&Cpu, masker);
}

/// Tokens 1 and 2 open a bracket, 3 and 4 close one, and 5 is a leaf.
fn brackets() -> Constraint {
    let gbnf = r#"root ::= "(" root ")" | "[" root "]" | "1""#.into();
    common::tree::on_text(&ConstraintSpec::Grammar { gbnf })
}

/// 40 open brackets, of which each request has other first ones.
fn opening(request: u32) -> Vec<Token> {
    (0..40).map(|level| 1 + (request >> (level % 8) & 1)).collect()
}

#[test]
fn maskers_outlast_their_room_and_a_limit_is_an_error() {
    let constraint = brackets();
    let fresh = masker(&constraint);
    let mut oldest = fresh.clone();
    oldest.accept(&opening(0b1011)).unwrap();
    (16..48).for_each(|request| fresh.clone().accept(&opening(request)).unwrap());
    let error = oldest.accept(&[1; 300]).unwrap_err();
    assert!(matches!(error, Error::Backend(crate::BackendError::Row { .. })), "{error}");
    let closing = opening(0b1011).into_iter().rev().map(|token| token + 2);
    oldest.accept(&Vec::from_iter([5].into_iter().chain(closing).chain([0]))).unwrap();
}

#[test]
fn searches_outlast_their_room() {
    let mut config = BeamConfig::new(common::tree::SPELLINGS.len(), 1, 40);
    (config.eos, config.constraint) = (vec![0], Some(brackets()));
    let (vocab, search) = (config.vocab_size as Token, prepare(config));
    for request in 0..12 {
        let mut stepper = search.start(&[vec![1]]).unwrap();
        for best in opening(request) {
            let row = Tensor::from_iter((0..vocab).map(|token| f32::from(token == best)), &Cpu).unwrap();
            stepper.step(&row.unsqueeze(0).unwrap()).unwrap();
        }
        assert_eq!(stepper.results().unwrap().remove(0).unwrap()[0].tokens, opening(request));
    }
}
