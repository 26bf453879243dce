//! Why a pattern, a grammar or a tokenizer was refused.

use std::fmt::Display;

/// A pattern, grammar or tokenizer that is malformed or past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TextError {
    message: String,
    over_limit: bool,
}

impl TextError {
    /// Whether the input was refused for its size rather than its form.
    pub fn is_over_limit(&self) -> bool {
        self.over_limit
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self { message: cause.to_string(), over_limit: false }
    }

    pub(crate) fn over_limit(what: &str, limit: impl Display) -> Self {
        Self { message: format!("{what} is over the limit of {limit}"), over_limit: true }
    }

    /// Prefixes the place of byte `offset` in `source`. Lines and characters count from 1.
    pub(crate) fn at(self, source: &str, offset: usize) -> Self {
        let before = source[..offset].replace("\r\n", "\n");
        let mut lines = before.split(['\n', '\r']);
        let line = lines.clone().count();
        let column = lines.next_back().map_or(0, |text| text.chars().count()) + 1;
        Self { message: format!("line {line}, column {column}: {}", self.message), ..self }
    }
}
