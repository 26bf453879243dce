//! What the tests share. They run on the emulator, or on a real GPU if `LOGITMUS_TEST_GPU` is set.
#![allow(dead_code, reason = "each test binary uses a part")]

pub(crate) mod decoding;
pub(crate) mod strategies;

use std::sync::LazyLock;

use half::{bf16, f16};
use logitmus_cuda::{CudaBackend, Device, Dtype, Emulation, Error, Stream};
use logitmus_emulator::Emulator;
use logitmus_oracle::{Backend, Oracle, Profile, Reply, Request};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub(crate) const DTYPES: [Dtype; 3] = [Dtype::F32, Dtype::F16, Dtype::Bf16];
pub(crate) const CHECKED: Emulation = Emulation { seed: 1, checked: true };
pub(crate) const UNCHECKED: Emulation = Emulation { seed: 2, checked: false };

pub(crate) fn device(emulation: Emulation) -> Device {
    // Once a process: opening a GPU makes a context, and each opening loads every module again.
    static GPU: LazyLock<Result<Device, Error>> = LazyLock::new(|| Device::gpu(0));
    let opened = if std::env::var_os("LOGITMUS_TEST_GPU").is_some() {
        GPU.clone()
    } else {
        Device::emulator(emulation)
    };
    opened.unwrap_or_else(|error| panic!("{error}"))
}

/// Copies to the middle of a buffer. Not through cudarc, which may load a toolkit's stub in place of the driver.
///
/// # Safety
/// The bytes must fit there, and this thread must have used the device.
pub(crate) unsafe fn write_at(device: &Device, address: u64, bytes: &[u8]) {
    type CopyToDevice = unsafe extern "system" fn(u64, *const u8, usize, usize) -> i32;
    let driver = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: the driver is loaded already, and this is the call's signature.
    unsafe {
        let real = (!device.is_emulated()).then(|| libloading::Library::new(driver).unwrap());
        let library = real.as_ref().unwrap_or_else(|| Emulator::load().unwrap().library());
        let copy = library.get::<CopyToDevice>("cuMemcpyHtoDAsync_v2").unwrap();
        assert_eq!(copy(address, bytes.as_ptr(), bytes.len(), 0), 0);
    }
    device.synchronize(Stream::DEFAULT).unwrap();
}

/// Runs a call, and on the emulator asserts that it ran this many kernels, with no allocation and no wait.
#[track_caller]
pub(crate) fn counted<T>(device: &Device, launches: u64, call: impl FnOnce() -> Result<T, Error>) -> T {
    let counters = || device.is_emulated().then(|| Emulator::load().unwrap().thread_counters());
    let mut expected = counters();
    let result = call().unwrap();
    expected.iter_mut().for_each(|counters| counters.launches += launches);
    assert_eq!(counters(), expected);
    result
}

/// The same cases on every run. `PROPTEST_CASES` asks for more.
pub(crate) fn seeded(cases: u32) -> Config {
    let cases =
        std::env::var("PROPTEST_CASES").map_or(cases, |asked| asked.parse().expect("a number of cases"));
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Asserts that CUDA and the oracle give one reply, to the last bit, and returns it.
#[track_caller]
pub(crate) fn assert_agree(
    request: &Request,
    profile: &Profile,
    dtype: Dtype,
    emulation: Emulation,
) -> Reply {
    let expected = Oracle::new(profile.clone()).call(request);
    let seen = CudaBackend::new(device(emulation), profile.clone(), dtype).call(request);
    if let (Reply::Rejected(expected), Reply::Rejected(seen)) = (&expected, &seen) {
        assert_eq!((seen.code, &seen.field), (expected.code, &expected.field));
    } else {
        // As text, since -0 and +0 compare equal as numbers.
        let text = |reply| serde_json::to_string(reply).unwrap();
        let (seen, expected) = (text(&seen), text(&expected));
        assert!(seen == expected, "  CUDA: {seen:.2000}\noracle: {expected:.2000}");
    }
    seen
}

/// As [`assert_agree`], for a request that must be answered.
#[track_caller]
pub(crate) fn assert_same_answer(request: Value, choices: Value, dtype: Dtype, emulation: Emulation) {
    let reply = assert_agree(&serde_json::from_value(request).unwrap(), &profile(choices), dtype, emulation);
    assert!(matches!(reply, Reply::Result(_)), "{reply:?}");
}

pub(crate) fn profile(mut choices: Value) -> Profile {
    choices["name"] = "test".into();
    serde_json::from_value(choices).unwrap()
}

/// The bytes of one logit.
pub(crate) fn size(dtype: Dtype) -> usize {
    if dtype == Dtype::F32 { 4 } else { 2 }
}

pub(crate) fn encode(dtype: Dtype, values: &[f32]) -> Vec<u8> {
    let values = values.iter().copied();
    match dtype {
        Dtype::F16 => values.flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        Dtype::Bf16 => values.flat_map(|value| bf16::from_f32(value).to_le_bytes()).collect(),
        _ => values.flat_map(f32::to_le_bytes).collect(),
    }
}

pub(crate) fn decode(dtype: Dtype, bytes: &[u8]) -> Vec<f32> {
    let value = |bytes: &[u8]| match dtype {
        Dtype::F16 => f16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
        Dtype::Bf16 => bf16::from_le_bytes([bytes[0], bytes[1]]).to_f32(),
        _ => f32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
    };
    bytes.chunks_exact(size(dtype)).map(value).collect()
}
