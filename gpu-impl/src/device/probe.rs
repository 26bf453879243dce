//! Finds out whether a GPU can be used, without adopting its driver, which would shut the emulator out.

use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

use libloading::Library;

use crate::error::{Error, Result};

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// CUDA 12.0, whose compiler built the PTX.
const OLDEST_VERSION: c_int = 12_000;
/// The PTX's target.
const OLDEST_CAPABILITY: [c_int; 2] = [7, 5];
/// `CUDA_ERROR_STUB_LIBRARY`.
const STUB: c_int = 34;
/// `CUDA_ERROR_NO_DEVICE`.
const NO_DEVICE: c_int = 100;
/// `CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR` and `_MINOR`.
const CAPABILITY_ATTRIBUTES: [c_int; 2] = [75, 76];

/// Why there is no GPU to use.
#[derive(Clone, Debug)]
pub(super) enum NoGpu {
    /// There is no driver, or no such card.
    Missing(String),
    /// They are too old, or the driver fails.
    Unfit(String),
}

impl From<NoGpu> for Error {
    fn from((NoGpu::Missing(why) | NoGpu::Unfit(why)): NoGpu) -> Self {
        Self::Unavailable(why)
    }
}

/// The calls that drivers have had for longest.
struct Driver {
    version: unsafe extern "system" fn(*mut c_int) -> c_int,
    init: unsafe extern "system" fn(c_uint) -> c_int,
    count: unsafe extern "system" fn(*mut c_int) -> c_int,
    device: unsafe extern "system" fn(*mut c_int, c_int) -> c_int,
    attribute: unsafe extern "system" fn(*mut c_int, c_int, c_int) -> c_int,
    library: Library,
}

/// The driver's library, if it offers this GPU.
pub(super) fn find_gpu(ordinal: usize) -> Result<&'static Library, NoGpu> {
    // It is kept, since a driver that has started must not be unloaded.
    static FOUND: OnceLock<Result<Driver, NoGpu>> = OnceLock::new();
    let driver = FOUND.get_or_init(Driver::load).as_ref().map_err(Clone::clone)?;
    driver.offers(ordinal).map(|()| &driver.library)
}

impl Driver {
    fn load() -> Result<Self, NoGpu> {
        let too_old =
            |_| NoGpu::Unfit("the NVIDIA driver is too old: it lacks some calls of CUDA 12.0".into());
        // SAFETY: these are the driver API's documented signatures.
        unsafe {
            let library = Library::new(DRIVER).map_err(|_| {
                NoGpu::Missing(format!("no NVIDIA driver was found ({DRIVER} does not load)"))
            })?;
            Ok(Self {
                version: *library.get(b"cuDriverGetVersion").map_err(too_old)?,
                init: *library.get(b"cuInit").map_err(too_old)?,
                count: *library.get(b"cuDeviceGetCount").map_err(too_old)?,
                device: *library.get(b"cuDeviceGet").map_err(too_old)?,
                attribute: *library.get(b"cuDeviceGetAttribute").map_err(too_old)?,
                library,
            })
        }
    }

    fn offers(&self, ordinal: usize) -> Result<(), NoGpu> {
        let (mut version, mut count, mut device, mut capability) = (0, 0, 0, [0; 2]);
        // SAFETY: each call writes one integer, or nothing.
        unsafe {
            succeeded((self.version)(&mut version))?;
            if version < OLDEST_VERSION {
                let (major, minor) = (version / 1000, version % 1000 / 10);
                return Err(NoGpu::Unfit(format!(
                    "the NVIDIA driver is too old: it supports CUDA {major}.{minor}, and 12.0 is needed"
                )));
            }
            succeeded((self.init)(0))?;
            succeeded((self.count)(&mut count))?;
            if ordinal >= count as usize {
                return Err(NoGpu::Missing(format!(
                    "there is no GPU {ordinal}: the NVIDIA driver found {count}"
                )));
            }
            succeeded((self.device)(&mut device, ordinal as c_int))?;
            for (part, attribute) in capability.iter_mut().zip(CAPABILITY_ATTRIBUTES) {
                succeeded((self.attribute)(part, attribute, device))?;
            }
        }
        if capability < OLDEST_CAPABILITY {
            let [major, minor] = capability;
            return Err(NoGpu::Unfit(format!(
                "GPU {ordinal} is too old: it has compute capability {major}.{minor}, and 7.5 is needed"
            )));
        }
        Ok(())
    }
}

fn succeeded(status: c_int) -> Result<(), NoGpu> {
    match status {
        0 => Ok(()),
        STUB => Err(NoGpu::Missing(format!("no NVIDIA driver was found ({DRIVER} is a toolkit's stub)"))),
        NO_DEVICE => Err(NoGpu::Missing("the NVIDIA driver found no GPU".into())),
        _ => Err(NoGpu::Unfit(format!("the NVIDIA driver did not start (CUDA error {status})"))),
    }
}
