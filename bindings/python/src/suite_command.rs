//! The `logitmus` command, for the wheel's script. `logitmus/__main__.py` prepares the process.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use pyo3::prelude::*;

/// What a Rust program exits with when it panics.
const PANICKED: u8 = 101;

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(command, module)?)
}

/// Gives the exit status. The command takes over signals and child processes, and may end the process.
#[pyfunction]
fn command(py: Python<'_>, words: Vec<OsString>, program: Option<PathBuf>) -> u8 {
    py.detach(|| {
        let outcome = std::panic::catch_unwind(|| logitmus::internal::main_with(words, program));
        // Rust does this at the end of its own `main`, which never runs here.
        let _ = io::stdout().flush();
        // An `ExitCode` does not give its number.
        let number = |status| (0..=u8::MAX).find(|number| ExitCode::from(*number) == status);
        outcome.ok().and_then(number).unwrap_or(PANICKED)
    })
}
