//! Finds out whether a GPU can be used, without cudarc: it panics where there is no driver, and keeps the
//! first driver that it finds, which would shut the emulator out.

use std::ffi::{c_int, c_uint};
use std::sync::OnceLock;

use libloading::Library;

use crate::error::{Error, Result};

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// CUDA 12.0, whose compiler built the PTX.
const OLDEST_VERSION: c_int = 12_000;
const NO_DEVICE: c_int = 100;

struct Driver {
    version: c_int,
    init_status: c_int,
    devices: c_int,
}

pub(super) fn require_gpu(ordinal: usize) -> Result<()> {
    // The library is kept, since a driver that has started must not be unloaded.
    static FOUND: OnceLock<Result<(Library, Driver), String>> = OnceLock::new();
    let found = FOUND
        .get_or_init(|| ask().map_err(|_| format!("no NVIDIA driver was found ({DRIVER} does not load)")));
    found
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|(_, driver)| driver.offers(ordinal))
        .map_err(Error::Unavailable)
}

fn ask() -> Result<(Library, Driver), libloading::Error> {
    type Query = unsafe extern "system" fn(*mut c_int) -> c_int;
    // SAFETY: these are the driver API's documented signatures.
    unsafe {
        let library = Library::new(DRIVER)?;
        let (mut version, mut devices) = (0, 0);
        library.get::<Query>(b"cuDriverGetVersion")?(&mut version);
        let init_status = library.get::<unsafe extern "system" fn(c_uint) -> c_int>(b"cuInit")?(0);
        library.get::<Query>(b"cuDeviceGetCount")?(&mut devices);
        Ok((library, Driver { version, init_status, devices }))
    }
}

impl Driver {
    fn offers(&self, ordinal: usize) -> Result<(), String> {
        match self.init_status {
            NO_DEVICE => Err("the NVIDIA driver found no GPU".into()),
            0 if self.version < OLDEST_VERSION => Err(format!(
                "the NVIDIA driver is too old: it supports CUDA {}.{}, and 12.0 is needed",
                self.version / 1000,
                self.version % 1000 / 10
            )),
            0 if ordinal >= self.devices as usize => {
                Err(format!("there is no GPU {ordinal}: the NVIDIA driver found {}", self.devices))
            }
            0 => Ok(()),
            status => Err(format!("the NVIDIA driver did not start (CUDA error {status})")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unusable_driver_gets_a_plain_message() {
        let verdict =
            |version, init_status, ordinal| Driver { version, init_status, devices: 1 }.offers(ordinal);
        assert_eq!(verdict(12_000, 0, 0), Ok(()));
        assert!(verdict(11_080, 0, 0).unwrap_err().contains("too old: it supports CUDA 11.8"));
        assert!(verdict(13_000, 0, 1).unwrap_err().contains("there is no GPU 1"));
        assert!(verdict(13_000, NO_DEVICE, 0).unwrap_err().contains("found no GPU"));
        assert!(verdict(13_000, 803, 0).unwrap_err().contains("did not start (CUDA error 803)"));
    }
}
