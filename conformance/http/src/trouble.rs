//! What a request can get in place of an answer.

use std::fmt;
use std::time::Duration;

/// The first line of a message goes into baselines, so it holds nothing that varies from run to run.
#[derive(Clone, Debug)]
pub(crate) enum Trouble {
    /// A status of 4xx that is about the request: the field that the server blames, and its words.
    Refused { field: Option<String>, message: String },
    /// A status of 5xx, or an error in place of an answer.
    Failed(String),
    /// What came is no reply of the API.
    Garbled(String),
    /// No connection was made, or it broke.
    Cut(String),
    /// The time limit passed.
    Stalled(String),
    /// Status 429, and how long the server asks us to wait.
    Busy(Option<Duration>),
    /// No later request would fare better.
    Final(String),
}

impl Trouble {
    pub(crate) fn cut_stream() -> Self {
        Self::Cut("the server cut its stream short: no finish reason and no [DONE]".into())
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Busy(_) => {
                "the server keeps answering with status 429, too many requests; \
                 lower --concurrency, or raise its rate limit"
            }
            Self::Refused { message, .. }
            | Self::Failed(message)
            | Self::Garbled(message)
            | Self::Cut(message)
            | Self::Stalled(message)
            | Self::Final(message) => message,
        })
    }
}
