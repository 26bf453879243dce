//! What a caller can be refused.

pub(crate) use logitmus_oracle::step::checks::require;
pub use logitmus_oracle::step::{Error, Result};

pub(crate) fn no_fast_path(field: &str, what: impl std::fmt::Display) -> Error {
    Error::unsupported(field, format!("{what} has no fast path on the CPU"))
}
