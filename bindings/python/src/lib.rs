//! The native part of the Python package.

mod decoding;
mod suite;
mod suite_command;
mod suite_trials;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    decoding::register(module)?;
    suite::register(module)?;
    suite_command::register(module)?;
    suite_trials::register(module)?;
    Ok(())
}
