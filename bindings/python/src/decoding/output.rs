//! Our arrays, lent through DLPack.

use std::sync::Arc;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice};
use dlpark::metadata::Dynamic;
use dlpark::python::{ExportAbi, ExportRequest};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use logitmus_bindings::{Element, Exclusive, Memory, Output, Result, Stream};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use super::errors::released;
use super::stream::Queue;

/// The object whose memory a view shows.
pub(super) trait Owner: Send + Sync {
    fn read(&self, output: &Output, stream: Stream) -> Result<Vec<u32>>;
}

impl<T: Send> Owner for Exclusive<T> {
    fn read(&self, output: &Output, stream: Stream) -> Result<Vec<u32>> {
        let _entered = self.enter()?;
        // SAFETY: the owner lives, and is in no other call.
        unsafe { output.read(stream) }
    }
}

/// A read-only array that each call of its owner overwrites in place. `torch.from_dlpack` and `numpy.asarray` take
/// it without a copy, and their results keep the memory alive. On CUDA, read it on the stream of that call.
#[pyclass(frozen, module = "logitmus")]
pub(super) struct View {
    output: Output,
    owner: Arc<dyn Owner>,
}

impl View {
    pub(super) fn of<T: Send + 'static>(owner: &Arc<Exclusive<T>>, output: &Output) -> Self {
        Self { output: output.clone(), owner: owner.clone() }
    }

    fn is_float(&self) -> bool {
        self.output.element == Element::Float(32)
    }

    fn dlpack_device(&self) -> DLDevice {
        match self.output.device.memory() {
            Memory::Host => DLDevice::CPU,
            Memory::Cuda(ordinal) => DLDevice::cuda(ordinal as i32),
        }
    }

    fn lend<M: ManagedTensorBase>(&self, flags: DlpackFlags) -> PyResult<Managed<M>> {
        let tensor =
            Dynamic::compact(&self.output.shape[..]).initialize_as::<M>(Box::new(self.owner.clone()));
        let mut tensor = tensor.map_err(|error| PyBufferError::new_err(error.to_string()))?;
        let code = if self.is_float() { DLDataTypeCode::FLOAT } else { DLDataTypeCode::INT };
        tensor.set_data(self.output.address as *mut _).set_device(self.dlpack_device());
        tensor.set_dtype(DLDataType::scalar(code, 32));
        tensor.set_flags(flags).map_err(|error| PyBufferError::new_err(error.to_string()))?;
        // SAFETY: it describes the owner's array, and holds the owner.
        Ok(unsafe { tensor.finish() })
    }
}

#[pymethods]
impl View {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.output.shape)
    }

    fn __len__(&self) -> usize {
        self.output.shape[0]
    }

    /// Copies the values. On CUDA it waits for the stream.
    #[pyo3(signature = (*, stream = None))]
    fn tolist<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let queue = Queue::of(py, self.output.device.memory(), stream)?;
        let bits = released(py, || self.owner.read(&self.output, queue.stream()))?;
        match self.output.shape[..] {
            _ if self.is_float() => PyList::new(py, bits.into_iter().map(f32::from_bits)),
            [rows, length] => PyList::new(py, (0..rows).map(|row| &bits[row * length..][..length])),
            _ => PyList::new(py, bits),
        }
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        let flags =
            if request.abi() == ExportAbi::Legacy { DlpackFlags::empty() } else { DlpackFlags::READ_ONLY };
        request.export_zero_copy(py, self.dlpack_device(), flags, || self.lend(flags), || self.lend(flags))
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        let device = self.dlpack_device();
        (device.device_type.0, device.device_id)
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<&Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if let memory @ Memory::Cuda(_) = this.get().output.device.memory() {
            return Err(PyTypeError::new_err(format!(
                "NumPy cannot read {memory}; use torch.from_dlpack or tolist"
            )));
        }
        let (numpy, options) = (this.py().import("numpy")?, PyDict::new(this.py()));
        options.set_item("copy", copy)?;
        numpy.call_method("asarray", (numpy.call_method1("from_dlpack", (this,))?, dtype), Some(&options))
    }

    fn __repr__(&self) -> String {
        let Output { element, shape, device, .. } = &self.output;
        format!("<logitmus.View {element} {shape:?} on {}>", device.memory())
    }
}
