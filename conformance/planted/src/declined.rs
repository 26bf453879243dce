//! Why a request gets no answer.

use logitmus_protocol::{Refusal, Reply};

pub enum Declined {
    Refused(Refusal),
    /// The request has a kind of something that was added to the specification, and not to this engine.
    Unknown {
        field: &'static str,
        kind: String,
    },
}

impl Declined {
    pub fn unknown(field: &'static str, kind: impl Into<String>) -> Self {
        Self::Unknown { field, kind: kind.into() }
    }
}

impl From<Refusal> for Declined {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Declined> for Reply {
    fn from(declined: Declined) -> Self {
        match declined {
            Declined::Refused(refusal) => Self::Rejected(refusal),
            Declined::Unknown { field, kind } => Self::unsupported(field, format!("{kind} is not known")),
        }
    }
}
