//! The native part of the Python package.

mod decoding;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    decoding::register(module)?;
    Ok(())
}
