//! What a caller can be refused.

pub(crate) use logitmus_common::step::checks::require;
pub use logitmus_common::step::{Error, Result};

pub(crate) fn no_fast_path(field: &str, what: impl std::fmt::Display) -> Error {
    Error::unsupported(field, format!("{what} has no fast path on the CPU"))
}
