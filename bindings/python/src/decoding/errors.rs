//! Our errors as Python's exceptions.

use logitmus_bindings::{Error, Kind};
use pyo3::exceptions::{
    PyMemoryError, PyNotImplementedError, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::marker::Ungil;
use pyo3::prelude::*;

pyo3::create_exception!(
    logitmus,
    DecodingError,
    PyValueError,
    "An argument is refused, or a search cannot go on. `code` says which."
);

pub(super) fn exception(py: Python<'_>, Error { kind, message }: Error) -> PyErr {
    let code = match kind {
        Kind::Invalid => "invalid_request",
        Kind::InvalidTree => "invalid_tree",
        Kind::OverLimit => "over_limit",
        Kind::NoAllowedToken => "no_allowed_token",
        Kind::BadLogit => "bad_logit",
        Kind::WrongType => return PyTypeError::new_err(message),
        Kind::Unsupported => return PyNotImplementedError::new_err(message),
        Kind::OutOfMemory => return PyMemoryError::new_err(message),
        Kind::File => return PyOSError::new_err(message),
        Kind::Unavailable | Kind::Driver | Kind::Busy | Kind::Internal => {
            return PyRuntimeError::new_err(message);
        }
    };
    let error = DecodingError::new_err(message);
    error.value(py).setattr("code", code).err().unwrap_or(error)
}

pub(super) trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, error.into()))
    }
}

/// Runs `work` while other Python threads run.
pub(super) fn released<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, Error> + Ungil + Send,
) -> PyResult<T> {
    py.detach(work).or_raise(py)
}
