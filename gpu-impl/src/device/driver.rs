//! The driver's calls, taken from the library that we found.
//!
//! cudarc gives only the types. Its loader prefers `libcuda.so`, which may be a toolkit's stub, to the driver's
//! `libcuda.so.1`, and panics where it finds neither.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "they are NVIDIA's signatures")]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUevent, CUfunction, CUgraph, CUgraphExec, CUmodule, CUresult, CUstream,
    CUstreamCaptureMode,
};
use libloading::Library;

use crate::error::{Error, Result};

static CALLS: OnceLock<Calls> = OnceLock::new();

macro_rules! calls {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        struct Calls {
            $($name: unsafe extern "system" fn($($type),*) -> CUresult,)*
        }

        impl Calls {
            fn find(library: &'static Library) -> Result<Self> {
                let lacks = |name| Error::Unavailable(format!("the NVIDIA driver is too old: it lacks {name}"));
                Ok(Self {
                    // SAFETY: the signatures are checked below, and the library is never unloaded.
                    $($name: *unsafe { library.get(stringify!($name)) }.map_err(|_| lacks(stringify!($name)))?,)*
                })
            }
        }

        $(
            // Holds our name and signature to those generated from NVIDIA's header.
            #[cfg(feature = "cuda-12000")]
            const _: unsafe fn($($type),*) -> CUresult = cudarc::driver::sys::$name;

            pub(super) unsafe fn $name($($argument: $type),*) -> CUresult {
                // SAFETY: the caller keeps the driver's contract.
                unsafe { (CALLS.get().expect("opening a device adopts a driver").$name)($($argument),*) }
            }
        )*
    };
}

calls! {
    cuInit(flags: c_uint);
    cuGetErrorString(status: CUresult, text: *mut *const c_char);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, capacity: c_int, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxSetCurrent(context: CUcontext);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: CUstream);
    cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: CUstream);
    cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: CUstream, parameters: *mut *mut c_void,
        extra: *mut *mut c_void
    );
    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamBeginCapture_v2(stream: CUstream, mode: CUstreamCaptureMode);
    cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    cuGraphDestroy(graph: CUgraph);
    cuGraphExecDestroy(executable: CUgraphExec);
}

/// Makes `library` this process's driver, unless it has one.
pub(super) fn adopt(library: &'static Library) -> Result<()> {
    if CALLS.get().is_none() {
        let _ = CALLS.set(Calls::find(library)?);
    }
    Ok(())
}

pub(crate) fn describe(status: CUresult) -> String {
    let mut text = null();
    // SAFETY: the driver gives a string that ends with a NUL, or none.
    unsafe {
        let _ = cuGetErrorString(status, &mut text);
        if text.is_null() { String::new() } else { CStr::from_ptr(text).to_string_lossy().into_owned() }
    }
}
