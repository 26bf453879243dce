//! Loading and launching kernels.

use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_void};
use std::ptr::{from_ref, null_mut, without_provenance_mut};

use cudarc::driver::sys;

use super::{Device, Stream, driver};
use crate::error::{During, Error, Result};

/// The checked-in PTX of one `.cu` file.
pub(crate) struct Module {
    pub name: &'static str,
    /// Ends with a NUL.
    pub ptx: &'static str,
}

/// The [`Module`] of `kernels/NAME.cu`.
macro_rules! module {
    ($name:literal) => {
        $crate::device::Module {
            name: $name,
            ptx: concat!(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/ptx/", $name, ".ptx")), "\0"),
        }
    };
}
pub(crate) use module;

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    blocks: usize,
    height: usize,
    threads: usize,
}

impl Grid {
    const WARP: usize = 32;

    /// `threads` is rounded up to whole warps.
    pub(crate) fn blocks(blocks: usize, threads: usize) -> Self {
        Self { blocks, height: 1, threads: threads.max(1).next_multiple_of(Self::WARP) }
    }

    /// At least `warps` warps, in blocks of at most `max_threads`.
    pub(crate) fn warps(warps: usize, max_threads: usize) -> Self {
        let per_block = warps.clamp(1, max_threads / Self::WARP);
        Self::blocks(warps.div_ceil(per_block), per_block * Self::WARP)
    }

    /// Repeats the blocks along y, from 1 to 65,535 times.
    pub(crate) fn times(self, height: usize) -> Self {
        Self { height, ..self }
    }
}

/// A loaded kernel.
#[derive(Debug)]
pub(crate) struct Kernel {
    device: Device,
    function: usize,
}

impl Device {
    /// Finds a kernel, loading its module the first time. That cannot be done while a stream is captured.
    pub(crate) fn kernel(&self, module: &Module, name: &CStr) -> Result<Kernel> {
        let (module, mut function) = (self.load(module)?, null_mut());
        // SAFETY: the module stays loaded as long as the context.
        unsafe { driver::cuModuleGetFunction(&mut function, module, name.as_ptr()) }
            .during("finding a kernel")?;
        Ok(Kernel { device: self.clone(), function: function as usize })
    }

    pub(super) fn load(&self, module: &Module) -> Result<sys::CUmodule> {
        self.0.bind()?;
        let mut modules = self.0.modules.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let handle = match modules.entry(module.name) {
            Entry::Occupied(loaded) => *loaded.get(),
            Entry::Vacant(absent) => {
                let mut loaded = null_mut();
                // SAFETY: the text ends with a NUL.
                unsafe { driver::cuModuleLoadData(&mut loaded, module.ptx.as_ptr().cast()) }
                    .during("loading the kernels")?;
                *absent.insert(loaded as usize)
            }
        };
        Ok(handle as sys::CUmodule)
    }
}

impl Kernel {
    /// Queues the kernel. A grid of no blocks does nothing.
    ///
    /// # Safety
    /// `Args` must be the `#[repr(C)]` twin of the kernel's argument (the emulator checks its size), and its
    /// pointers must cover the shapes that the kernel states until it has run.
    pub(crate) unsafe fn launch<Args>(&self, grid: Grid, args: &Args, stream: Stream) -> Result<()> {
        let blocks = i32::try_from(grid.blocks).map_err(|_| {
            Error::InvalidArgument(format!("{} blocks are too many for one launch", grid.blocks))
        })?;
        if blocks == 0 {
            return Ok(());
        }
        self.device.0.bind()?;
        // CU_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END.
        let [pointer_follows, size_follows, end] = [1, 2, 0].map(without_provenance_mut::<c_void>);
        let mut size = size_of::<Args>();
        let mut extra =
            [pointer_follows, from_ref(args).cast_mut().cast(), size_follows, (&raw mut size).cast(), end];
        let (function, threads, extra) =
            (self.function as sys::CUfunction, grid.threads as u32, extra.as_mut_ptr());
        // SAFETY: the driver copies the argument before it returns; the caller answers for its contents.
        unsafe {
            driver::cuLaunchKernel(
                function,
                blocks as u32,
                grid.height as u32,
                1,
                threads,
                1,
                1,
                0,
                stream.raw(),
                null_mut(),
                extra,
            )
        }
        .during("running a kernel")
    }
}
