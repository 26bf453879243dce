use logitmus_protocol::{Code, Dtype, Refusal, Reply};

/// Why a call, or one member of its batch, gave no result.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The specification refuses the settings.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The settings are lawful, but this backend does not handle some part of them.
    #[error("{field}: {message}")]
    Unsupported {
        /// The field or choice at fault.
        field: String,
        /// Why not.
        message: String,
    },
    /// An argument does not fit the operation.
    #[error("{0}")]
    InvalidArgument(String),
    /// A beam step read NaN or +inf from the logits, which ended that prompt's search.
    #[error("the logits of prompt {prompt} held NaN or +inf at step {step}")]
    BadLogit {
        /// The prompt's index in the batch.
        prompt: usize,
        /// The step, from 1.
        step: usize,
    },
    /// No token could be chosen for one member of a batch. The others are not affected.
    #[error("member {row} of the batch: {fault}")]
    Row {
        /// The index of the row, the sequence or the tree.
        row: usize,
        /// Why not.
        fault: RowFault,
    },
    /// The system does not give what the backend needs: threads, or a driver and a GPU that are new enough.
    #[error("{0}")]
    Unavailable(String),
    /// The device has too little free memory. What exists already can still be used.
    #[error("the device ran out of memory while {action}")]
    #[non_exhaustive]
    OutOfMemory {
        /// What the host was doing.
        action: String,
    },
    /// The driver reported a failure. Under the emulator, the cause names the kernel and the thread.
    #[error("{action} failed: {cause}")]
    #[non_exhaustive]
    Driver {
        /// What the host was doing.
        action: String,
        /// The driver's description and status.
        cause: String,
    },
}

/// Why a row gives no token. On a GPU it is a `u32`, numbered from 1 in this order; 0 is a sound row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RowFault {
    /// Every value is -inf.
    #[error("every token is banned")]
    NothingAllowed,
    /// A logit is NaN or +inf.
    #[error("a logit is NaN or +inf")]
    BadLogit,
    /// The history is longer than its row, or holds a token outside the vocabulary.
    #[error("the history is longer than its row, or holds a token outside the vocabulary")]
    BadHistory,
    /// A draw is NaN, negative, or at least 1.
    #[error("a draw is not from 0 up to but not including 1")]
    BadDraw,
    /// The arrays are no tree, or the accepted path has more nodes than `levels`.
    #[error("the arrays are no tree, or it is deeper than its levels")]
    BadTree,
    /// The sequence needs more depth, more stacks or more room than a GPU gives a grammar.
    #[error(
        "the text is too deeply nested or too ambiguous for the device, or the grammar's room is used up"
    )]
    OverLimit,
}

/// The result of anything that a step interface can refuse.
pub type Result<T, E = Error> = std::result::Result<T, E>;

#[doc(hidden)]
impl Error {
    pub fn unsupported(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Unsupported { field: field.into(), message: message.into() }
    }

    pub fn out_of_memory(action: String) -> Self {
        Self::OutOfMemory { action }
    }

    pub fn driver(action: String, cause: String) -> Self {
        Self::Driver { action, cause }
    }

    /// The reply of a backend whose scripted model rounds its logits to `dtype`.
    pub fn into_reply(self, dtype: Dtype) -> Reply {
        match self {
            Self::Refused(refusal) => Reply::Rejected(refusal),
            Self::Unsupported { field, message } => Reply::unsupported(field, message),
            Self::Row { fault: fault @ RowFault::NothingAllowed, .. } => {
                Reply::Rejected(Refusal::new(Code::NoAllowedToken, fault.to_string()))
            }
            Self::Row { fault: fault @ RowFault::OverLimit, .. } => {
                Reply::unsupported("constraint", fault.to_string())
            }
            // A valid model holds neither NaN nor +inf, so rounding made it.
            Self::BadLogit { .. } | Self::Row { fault: RowFault::BadLogit, .. } if dtype != Dtype::F32 => {
                Reply::unsupported("model", format!("a logit is too large for {dtype}"))
            }
            error => Reply::error(error),
        }
    }
}
