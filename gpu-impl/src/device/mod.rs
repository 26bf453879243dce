//! The device, its memory and its kernels: all that touches the CUDA driver.

mod arena;
mod driver;
mod kernel;
mod memory;
mod probe;
pub mod timing;

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys;

pub(crate) use arena::{Arena, SequencesArgs};
pub(crate) use driver::describe;
pub(crate) use kernel::{Grid, Kernel, Module, module};
pub use memory::{Buffer, DevicePtr, Plain};

#[cfg(feature = "emulator")]
use crate::error::Error;
use crate::error::{During, Result};

/// A `CUstream` (or `cudaStream_t`) of the device's primary context. Whoever made it keeps it alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    /// The legacy default stream.
    pub const DEFAULT: Self = Self(0);

    /// Wraps a stream that the caller owns.
    ///
    /// # Safety
    /// It must be a live stream of the device's primary context whenever the result is used.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream as usize)
    }

    fn raw(self) -> sys::CUstream {
        self.0 as sys::CUstream
    }
}

/// How the emulator runs kernels.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Emulation {
    /// Decides the order in which blocks, warps and lanes run.
    pub seed: u64,
    /// Whether every memory access is checked for bounds, alignment and races, which is slower.
    pub checked: bool,
}

/// A GPU's primary context, or the emulator. Clones share it.
///
/// Every call makes that context current on the calling thread.
#[derive(Clone, Debug)]
pub struct Device(Arc<Context>);

#[derive(Debug)]
struct Context {
    device: sys::CUdevice,
    handle: usize,
    name: String,
    emulation: Option<Emulation>,
    modules: Mutex<HashMap<&'static str, usize>>,
}

impl Device {
    /// Opens a real GPU, or says plainly why there is none to use.
    pub fn gpu(ordinal: usize) -> Result<Self> {
        Self::find_gpu(ordinal)?;
        driver::adopt(probe::find_gpu(ordinal)?)?;
        let device = Self::open(ordinal as i32, None)?;
        // A driver that cannot compile the kernels is then found now, and not by the first step.
        device.load(&timing::FLOOR)?;
        Ok(device)
    }

    /// Whether there is such a GPU, with a driver, both new enough. Unlike opening it, asking does not shut the
    /// emulator out.
    #[doc(hidden)]
    pub fn find_gpu(ordinal: usize) -> Result<()> {
        #[cfg(feature = "emulator")]
        if logitmus_emulator::Emulator::is_loaded() {
            return Err(Error::Unavailable(
                "this process has loaded the emulator, so it cannot use a GPU".into(),
            ));
        }
        probe::find_gpu(ordinal)?;
        Ok(())
    }

    /// Whether the machine has no driver or no such GPU. One that is too old, or fails, is not missing.
    #[doc(hidden)]
    pub fn is_gpu_missing(ordinal: usize) -> bool {
        matches!(probe::find_gpu(ordinal), Err(probe::NoGpu::Missing(_)))
    }

    /// Opens the emulator, which runs the same kernels on the CPU. A process can use it or a GPU, not both.
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub fn emulator(emulation: Emulation) -> Result<Self> {
        driver::adopt(logitmus_emulator::Emulator::load().map_err(Error::Unavailable)?.library())?;
        match Self::open(0, Some(emulation)) {
            Ok(device) if device.name() != logitmus_emulator::DEVICE_NAME => Err(Error::Unavailable(
                "this process has loaded NVIDIA's driver, so it cannot use the emulator".into(),
            )),
            opened => opened,
        }
    }

    pub(crate) fn open(ordinal: i32, emulation: Option<Emulation>) -> Result<Self> {
        let (mut device, mut name, mut handle) = (0, [0_u8; 256], null_mut());
        // SAFETY: each call writes one value, or a name of at most the length given.
        unsafe {
            driver::cuInit(0).during("starting the driver")?;
            driver::cuDeviceGet(&mut device, ordinal).during("finding the device")?;
            driver::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device)
                .during("naming the device")?;
            driver::cuDevicePrimaryCtxRetain(&mut handle, device).during("opening the device")?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let handle = handle as usize;
        Ok(Self(Arc::new(Context { device, handle, name, emulation, modules: Mutex::default() })))
    }

    /// The name that the driver gives the device.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Whether this is the emulator rather than a GPU.
    pub fn is_emulated(&self) -> bool {
        self.0.emulation.is_some()
    }

    /// Whether both use one context, and so each other's addresses.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.0.device == other.0.device
    }

    /// Waits for all the work on `stream`.
    pub fn synchronize(&self, stream: Stream) -> Result<()> {
        self.0.bind()?;
        // SAFETY: a `Stream` is live by its contract.
        unsafe { driver::cuStreamSynchronize(stream.raw()) }.during("waiting for the device")
    }
}

impl Context {
    fn bind(&self) -> Result<()> {
        #[cfg(feature = "emulator")]
        if let Some(Emulation { seed, checked }) = self.emulation {
            logitmus_emulator::Emulator::load().map_err(Error::Unavailable)?.configure_thread(seed, checked);
        }
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { driver::cuCtxSetCurrent(self.handle as sys::CUcontext) }.during("selecting the device")
    }

    /// Runs the call that frees something. A drop may come while a stream is being captured, when the driver
    /// would refuse the call and invalidate the capture, unless the thread's mode is relaxed.
    fn release(&self, free: impl FnOnce() -> sys::CUresult) {
        // Failures here mean that the context is already lost, and with it what we would free.
        if self.bind().is_err() {
            return;
        }
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: it swaps one value with the thread's own.
        let mut swap_modes = || unsafe { driver::cuThreadExchangeStreamCaptureMode(&mut mode) };
        if swap_modes() == sys::CUresult::CUDA_SUCCESS {
            let _ = free();
            let _ = swap_modes();
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let modules = self.modules.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        // SAFETY: every kernel and buffer holds the context, so none is left to use these.
        self.release(|| unsafe {
            for &module in modules.values() {
                let _ = driver::cuModuleUnload(module as sys::CUmodule);
            }
            driver::cuDevicePrimaryCtxRelease_v2(self.device)
        });
    }
}
