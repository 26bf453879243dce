//! A stand-in CUDA driver that runs the logitmus kernels on the CPU.
//!
//! It is built from the same `.cu` files as the PTX, and embedded here. The host code talks to it as it
//! would to NVIDIA's driver, so the real host code is tested with the real kernels. cudarc finds it too, if it
//! is loaded before the first cudarc call.
//!
//! It is a private part of `logitmus-cuda` and its tests, and may change in any release.
//!
//! ```
//! let emulator = logitmus_emulator::Emulator::load()?;
//! emulator.configure_thread(7, true);
//! assert_eq!(emulator.thread_counters().launches, 0);
//! # Ok::<(), String>(())
//! ```

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use libloading::Library;
use tempfile::NamedTempFile;

/// What the emulator answers when asked for its device's name.
pub const DEVICE_NAME: &str = "logitmus CPU emulator";

/// The shared library. It is empty where it could not be built.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libcuda.so"));
const BUILD_FAILURE: &str = include_str!(concat!(env!("OUT_DIR"), "/failure.txt"));

static LOADED: OnceLock<Result<Emulator, String>> = OnceLock::new();

/// The loaded driver. It may be used from many threads at once.
#[derive(Debug)]
pub struct Emulator {
    configure: unsafe extern "C" fn(u64, bool) -> i32,
    counters: unsafe extern "C" fn(*mut Counters) -> i32,
    take_traffic: unsafe extern "C" fn(u64, *mut Traffic) -> i32,
    library: Library,
}

/// What one host thread has asked of the driver so far.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Kernels run, those of graphs included.
    pub launches: u64,
    /// Allocations of device memory.
    pub allocations: u64,
    /// Waits for a stream.
    pub waits: u64,
}

/// The bytes of one buffer that checked kernels have moved. A wide access is one of 16 bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Read by wide loads.
    pub read_wide: u64,
    /// Read by other loads.
    pub read_narrow: u64,
    /// Written by wide stores.
    pub written_wide: u64,
    /// Written by other stores, and by atomics.
    pub written_narrow: u64,
}

impl Emulator {
    /// Loads the driver, once a process, or says why that cannot be done.
    pub fn load() -> Result<&'static Self, String> {
        LOADED.get_or_init(Self::open).as_ref().map_err(Clone::clone)
    }

    /// Whether this process has loaded the emulator.
    pub fn is_loaded() -> bool {
        matches!(LOADED.get(), Some(Ok(_)))
    }

    /// The library that has the driver's calls.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// Sets how this thread's later launches run: the seed orders blocks, warps and lanes, and `checked`
    /// picks the slower build that checks every memory access.
    pub fn configure_thread(&self, seed: u64, checked: bool) {
        // SAFETY: it only stores its arguments.
        unsafe { (self.configure)(seed, checked) };
    }

    /// This thread's counters.
    pub fn thread_counters(&self) -> Counters {
        let mut counters = Counters::default();
        // SAFETY: it writes one struct of this layout.
        unsafe { (self.counters)(&mut counters) };
        counters
    }

    /// The traffic of the buffer that holds `address`, since it was last taken. None if there is no such buffer.
    pub fn take_traffic(&self, address: u64) -> Option<Traffic> {
        let mut traffic = Traffic::default();
        // SAFETY: it writes one struct of this layout.
        (unsafe { (self.take_traffic)(address, &mut traffic) } == 0).then_some(traffic)
    }

    /// The traffic of this thread's launches in all buffers, since it was last taken.
    pub fn take_thread_traffic(&self) -> Traffic {
        self.take_traffic(0).unwrap_or_default()
    }

    fn open() -> Result<Self, String> {
        if !BUILD_FAILURE.is_empty() {
            return Err(format!("the CUDA emulator is not part of this build: {BUILD_FAILURE}"));
        }
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("fma") {
            return Err("the CUDA emulator needs a CPU with FMA instructions".into());
        }
        let folder = std::env::temp_dir();
        let lacking = |need: &str, cause: &dyn Display| {
            let folder = folder.display();
            format!(
                "the CUDA emulator needs a temporary folder {need}, but {folder} gives: {cause}; set TMPDIR to another"
            )
        };
        let file = Self::unpack(&folder).map_err(|error| lacking("that it can write to", &error.kind()))?;
        Self::link(file.path()).map_err(|error| {
            // The loader's own words are in the source of the error.
            lacking("that a library can be loaded from", &error.source().unwrap_or(&error))
        })
    }

    fn unpack(folder: &Path) -> io::Result<NamedTempFile> {
        let mut file =
            tempfile::Builder::new().prefix("logitmus-emulator-").suffix(".so").tempfile_in(folder)?;
        file.write_all(LIBRARY)?;
        Ok(file)
    }

    fn link(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the library is our own, and the signatures are those of driver/api.cpp.
        unsafe {
            let library = Library::new(path)?;
            Ok(Self {
                configure: *library.get(b"emulatorConfigure")?,
                counters: *library.get(b"emulatorCounters")?,
                take_traffic: *library.get(b"emulatorTakeTraffic")?,
                library,
            })
        }
    }
}
