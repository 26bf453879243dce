//! The caller's arrays, borrowed through DLPack.

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION,
};
use dlpark::python::consumer::exchange::ExchangeApi;
use dlpark::python::{ImportedDlpack, dlpack_device, from_dlpack};
use logitmus_bindings::{Array, Element, Error, Kind, Memory};
use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::{OrRaise, exception};
use super::stream::Queue;

/// Keeps the array's memory alive.
pub(super) struct Input {
    name: &'static str,
    address: usize,
    memory: Memory,
    element: Element,
    shape: Vec<i64>,
    strides: Vec<i64>,
    tensor: ImportedDlpack,
}

impl Input {
    pub(super) fn borrow(name: &'static str, object: &Bound<'_, PyAny>, queue: Queue) -> PyResult<Self> {
        let py = object.py();
        if !Self::is_array(object)? {
            let cause = format!("a {} is no array: it lacks __dlpack__", object.get_type().name()?);
            return Err(Error::at(Kind::WrongType, name, cause)).or_raise(py);
        }
        let tensor = import(object, queue).map_err(|cause| {
            if !cause.is_instance_of::<PyException>(py) {
                return cause;
            }
            let text = cause.value(py).to_string();
            let error =
                exception(py, Error::at(Kind::WrongType, name, text.lines().next().unwrap_or_default()));
            error.set_cause(py, Some(cause));
            error
        })?;
        let invalid = |cause| Error::invalid(name, cause);
        let view = tensor.validate().map_err(invalid).or_raise(py)?;
        let memory = memory(view.device()).ok_or_else(|| {
            let cause = format_args!("it is on a device of DLPack type {}", view.device().device_type.0);
            Error::invalid(name, format_args!("{cause}, but must be on {}", queue.memory))
        });
        Ok(Self {
            name,
            address: (view.data_ptr() as usize).wrapping_add(view.byte_offset() as usize),
            memory: memory.or_raise(py)?,
            element: element(view.dtype()),
            shape: view.shape().into(),
            strides: view.strides_or_compact().map_err(invalid).or_raise(py)?.into(),
            tensor,
        })
    }

    pub(super) fn is_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
        object.hasattr(intern!(object.py(), "__dlpack__"))
    }

    pub(super) fn array(&self) -> Array<'_> {
        let Self { name, address, memory, element, ref shape, ref strides, ref tensor } = *self;
        let is_writable = !tensor.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED);
        Array { name, address, memory, element, shape, strides, is_writable }
    }
}

fn import(object: &Bound<'_, PyAny>, queue: Queue) -> PyResult<ImportedDlpack> {
    let py = object.py();
    // torch's way in. It runs no Python, waits for no stream, and takes a tensor that requires grad.
    if let Some(api) = ExchangeApi::from_object(object.as_borrowed())? {
        return Ok(ImportedDlpack::Versioned(
            api.import_managed_no_sync(object.as_borrowed())?.into_parts().0,
        ));
    }
    let (options, export) = (PyDict::new(py), intern!(py, "__dlpack__"));
    if queue.memory != Memory::Host && memory(dlpack_device(object.as_borrowed())?) == Some(queue.memory) {
        options.set_item(intern!(py, "stream"), queue.handle.max(1))?;
    }
    options.set_item(intern!(py, "max_version"), (DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION))?;
    let capsule = match object.call_method(export, (), Some(&options)) {
        // A library from before DLPack 1.0.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item("max_version")?;
            object.call_method(export, (), Some(&options))
        }
        capsule => capsule,
    };
    from_dlpack(capsule?.as_borrowed(), None, None)
}

fn memory(device: DLDevice) -> Option<Memory> {
    match device.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Some(Memory::Host),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => device.device_id.try_into().ok().map(Memory::Cuda),
        _ => None,
    }
}

fn element(dtype: DLDataType) -> Element {
    match (dtype.code, dtype.bits, dtype.lanes) {
        (DLDataTypeCode::INT, bits, 1) => Element::Int(bits),
        (DLDataTypeCode::UINT, bits, 1) => Element::Uint(bits),
        (DLDataTypeCode::FLOAT, bits, 1) => Element::Float(bits),
        (DLDataTypeCode::BFLOAT, 16, 1) => Element::Bfloat16,
        _ => Element::Other,
    }
}
