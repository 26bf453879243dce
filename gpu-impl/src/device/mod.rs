//! The device, its memory and its kernels: all that touches the CUDA driver.

mod arena;
mod kernel;
mod memory;
mod probe;
pub mod timing;

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use cudarc::driver::{result, sys};

pub(crate) use arena::{Arena, SequencesArgs};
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
        probe::require_gpu(ordinal)
    }

    /// Opens the emulator, which runs the same kernels on the CPU. A process can use it or a GPU, not both.
    #[cfg(feature = "emulator")]
    #[doc(hidden)]
    pub fn emulator(emulation: Emulation) -> Result<Self> {
        logitmus_emulator::Emulator::load().map_err(Error::Unavailable)?;
        match Self::open(0, Some(emulation)) {
            Ok(device) if device.name() != logitmus_emulator::DEVICE_NAME => Err(Error::Unavailable(
                "this process has loaded NVIDIA's driver, so it cannot use the emulator".into(),
            )),
            opened => opened,
        }
    }

    pub(crate) fn open(ordinal: i32, emulation: Option<Emulation>) -> Result<Self> {
        result::init().during("starting the driver")?;
        let device = result::device::get(ordinal).during("finding the device")?;
        let name = result::device::get_name(device).during("naming the device")?;
        // SAFETY: the driver has just returned `device`.
        let handle = unsafe { result::primary_ctx::retain(device) }.during("opening the device")? as usize;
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
        unsafe { result::stream::synchronize(stream.raw()) }.during("waiting for the device")
    }
}

impl Context {
    fn bind(&self) -> Result<()> {
        #[cfg(feature = "emulator")]
        if let Some(Emulation { seed, checked }) = self.emulation {
            logitmus_emulator::Emulator::load().map_err(Error::Unavailable)?.configure_thread(seed, checked);
        }
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { result::ctx::set_current(self.handle as sys::CUcontext) }.during("selecting the device")
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Failures here mean that the context is already lost, and with it what we would free.
        let _ = self.bind();
        let modules = self.modules.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner());
        // SAFETY: every kernel and buffer holds the context, so none is left to use these.
        unsafe {
            for &module in modules.values() {
                let _ = result::module::unload(module as sys::CUmodule);
            }
            let _ = result::primary_ctx::release(self.device);
        }
    }
}
