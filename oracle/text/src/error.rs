//! Why a pattern, a grammar, a schema or a tokenizer was refused.

use std::fmt::Display;

/// A pattern, grammar, schema or tokenizer that is malformed, unsupported or past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TextError {
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Invalid,
    OverLimit,
    Unsupported,
}

impl TextError {
    /// Whether the input was refused for its size rather than its form.
    pub fn is_over_limit(&self) -> bool {
        self.kind == Kind::OverLimit
    }

    /// Whether a schema was refused for a keyword that cannot be enforced, which the message names.
    pub fn is_unsupported(&self) -> bool {
        self.kind == Kind::Unsupported
    }

    pub(crate) fn unsupported(cause: impl Display) -> Self {
        Self { message: cause.to_string(), kind: Kind::Unsupported }
    }

    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self { message: cause.to_string(), kind: Kind::Invalid }
    }

    pub(crate) fn over_limit(what: &str, limit: impl Display) -> Self {
        Self { message: format!("{what} is over the limit of {limit}"), kind: Kind::OverLimit }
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
