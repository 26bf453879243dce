//! One error for both languages, told apart by its kind.

use std::fmt::Display;

use logitmus_common::step::{self, RowFault};
use logitmus_protocol::file::FileError;
use logitmus_protocol::{Code, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    WrongType,
    InvalidTree,
    OverLimit,
    NoAllowedToken,
    BadLogit,
    Unsupported,
    Unavailable,
    OutOfMemory,
    Driver,
    File,
    /// Another thread is in a call on the same object.
    Busy,
    /// A bug of ours.
    Internal,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn at(kind: Kind, field: impl Display, cause: impl Display) -> Self {
        Self::new(kind, format_args!("{field}: {cause}"))
    }

    pub fn invalid(field: impl Display, cause: impl Display) -> Self {
        Self::at(Kind::Invalid, field, cause)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal.code {
            Code::InvalidTree => Kind::InvalidTree,
            Code::OverLimit => Kind::OverLimit,
            Code::NoAllowedToken => Kind::NoAllowedToken,
            _ => Kind::Invalid,
        };
        Self { kind, message: refusal.message }
    }
}

impl From<step::Error> for Error {
    fn from(error: step::Error) -> Self {
        let kind = match error {
            step::Error::Refused(refusal) => return refusal.into(),
            step::Error::InvalidArgument(_) => Kind::Invalid,
            step::Error::Unsupported { .. } => Kind::Unsupported,
            step::Error::BadLogit { .. } => Kind::BadLogit,
            step::Error::Row { fault: RowFault::OverLimit, .. } => Kind::OverLimit,
            step::Error::Unavailable(_) => Kind::Unavailable,
            step::Error::OutOfMemory { .. } => Kind::OutOfMemory,
            step::Error::Driver { .. } => Kind::Driver,
            _ => Kind::Internal,
        };
        Self::new(kind, error)
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::new(Kind::File, error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(Kind::File, error)
    }
}
