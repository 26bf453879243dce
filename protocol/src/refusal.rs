use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A specified refusal of a request, as opposed to a failure while answering it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of refusal.
    pub code: Code,
    /// The path of the field at fault, such as `prompts[0][2]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// What is wrong, for a person.
    #[serde(default)]
    pub message: String,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The request has no meaning.
    InvalidRequest,
    /// The three arrays do not describe a tree.
    InvalidTree,
    /// The request is beyond a stated limit.
    OverLimit,
    /// Decoding reached a step at which nothing is allowed.
    NoAllowedToken,
    /// Any clean refusal by an outside engine.
    EngineRefused,
}

impl Refusal {
    /// A refusal that blames no one field.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, field: None, message: message.into() }
    }

    /// A refusal that blames `field`. The message names it too.
    pub fn at(code: Code, field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { code, field: Some(field.to_string()), message: format!("{field}: {cause}") }
    }

    #[doc(hidden)]
    pub fn invalid(field: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::at(Code::InvalidRequest, field, cause)
    }

    /// The same refusal of a field of `name`, where `name` lies so many levels within itself.
    pub(crate) fn nested(self, name: &str, levels: usize) -> Self {
        let outer = format!("{name}.").repeat(levels);
        match self.field {
            Some(field) if field.starts_with(name) => {
                Self { field: Some(outer.clone() + &field), message: outer + &self.message, ..self }
            }
            _ => self,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
