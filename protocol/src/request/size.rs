//! Reads a size, so that one too large for its type is still refused for its limit.

use std::fmt;

use serde::Deserializer;
use serde::de::{Error, Unexpected, Visitor};

/// A whole number beyond `usize` becomes the largest.
pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    deserializer.deserialize_any(Size)
}

struct Size;

impl Visitor<'_> for Size {
    type Value = usize;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a whole number that is not negative")
    }

    fn visit_u64<E>(self, value: u64) -> Result<usize, E> {
        Ok(value.try_into().unwrap_or(usize::MAX))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<usize, E> {
        value.try_into().map_err(|_| E::invalid_value(Unexpected::Signed(value), &self))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<usize, E> {
        let is_size = value >= 0.0 && value.fract() == 0.0;
        is_size.then_some(value as usize).ok_or_else(|| E::invalid_value(Unexpected::Float(value), &self))
    }
}
