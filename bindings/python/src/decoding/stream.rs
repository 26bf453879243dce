//! Which device and which stream a call means.

use logitmus_bindings::{Device, Error, Memory, Stream};
use pyo3::intern;
use pyo3::prelude::*;

use super::errors::{OrRaise, released};

/// From a name or a `torch.device`. Plain `cuda` is torch's current device, as it is for torch.
pub(super) fn device(py: Python<'_>, given: Option<&Bound<'_, PyAny>>) -> PyResult<Device> {
    let mut name = given.map_or(Ok("cpu".into()), |it| it.str()?.extract::<String>())?;
    if name == "cuda"
        && let Some(cuda) = torch_cuda(py)?
    {
        name = format!("cuda:{}", cuda.call_method0("current_device")?);
    }
    released(py, || Device::open(&name))
}

/// `torch.cuda`, if the program uses it. This never imports or starts it.
fn torch_cuda(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    let modules = py.import(intern!(py, "sys"))?.getattr(intern!(py, "modules"))?;
    let cuda = modules.call_method1(intern!(py, "get"), (intern!(py, "torch.cuda"),))?;
    Ok((!cuda.is_none() && cuda.call_method0(intern!(py, "is_initialized"))?.is_truthy()?).then_some(cuda))
}

/// The memory that a call's arrays must be in, and the stream that it runs on.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    pub memory: Memory,
    pub handle: usize,
}

impl Queue {
    pub(super) const HOST: Self = Self { memory: Memory::Host, handle: 0 };

    /// `stream` is a handle, or has one as `cuda_stream` (torch) or `ptr` (CuPy). The CPU ignores it.
    pub(super) fn of(py: Python<'_>, memory: Memory, stream: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let Memory::Cuda(ordinal) = memory else { return Ok(Self::HOST) };
        let stream = match stream {
            Some(stream) => stream.clone(),
            None => match torch_cuda(py)? {
                Some(cuda) => cuda.call_method1(intern!(py, "current_stream"), (ordinal,))?,
                None => return Ok(Self { memory, handle: 0 }),
            },
        };
        let handle = stream.extract::<usize>().or_else(|_| {
            let inner = stream.getattr(intern!(py, "cuda_stream")).or_else(|_| stream.getattr("ptr"));
            inner?.extract()
        });
        // 0, 1 and 2 are the default streams. No other lies in the first page.
        let handle = handle.ok().filter(|handle| !(3..4096).contains(handle));
        let handle =
            handle.ok_or_else(|| Error::invalid("stream", format_args!("{stream:?} is no CUDA stream")));
        // The driver takes 0 for the legacy stream, which DLPack calls 1.
        handle.map(|handle| Self { memory, handle: if handle == 1 { 0 } else { handle } }).or_raise(py)
    }

    pub(super) fn stream(self) -> Stream {
        // SAFETY: nothing can check a handle, so the caller vouches for it, as with any CUDA library.
        unsafe { Stream::from_raw(self.handle as *mut _) }
    }
}
