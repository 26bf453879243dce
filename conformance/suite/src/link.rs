//! The way to an engine, and how it can break.

use std::panic::{AssertUnwindSafe, catch_unwind};

use logitmus_fixtures::http::Http;
use logitmus_fixtures::{Case, Member};
pub use logitmus_oracle::output::message::{Call, Message};
use logitmus_protocol::request::Generate;
use logitmus_protocol::{Backend, Reply, Request};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a case is an `error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The engine's reply is an error, or is malformed.
    Reported,
    /// Its process crashed, hung, or sent a line that is no reply.
    Lost,
    /// An earlier loss was final, so it was never asked.
    NotRestarted,
    /// A file of replies does not answer the request.
    NotRecorded,
}

impl ErrorKind {
    /// No baseline excuses such an error.
    pub fn never_reached_the_engine(self) -> bool {
        matches!(self, Self::NotRestarted | Self::NotRecorded)
    }
}

/// What a request got in place of an answer.
#[derive(Clone, Debug)]
pub struct Breakdown {
    pub kind: ErrorKind,
    pub message: String,
}

/// A way in which a reply departs from its API, and that no [`Reply`] can show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub place: String,
    pub expected: String,
    pub saw: String,
}

/// A reply, with its flaws.
pub struct Heard {
    pub reply: Reply,
    pub flaws: Vec<Flaw>,
}

impl From<Reply> for Heard {
    fn from(reply: Reply) -> Self {
        Self { reply, flaws: Vec::new() }
    }
}

/// A chat's message as a server gave it, with a stream's pieces joined.
#[derive(Default)]
pub struct Said {
    pub message: Message,
    pub finish: Option<String>,
    pub flaws: Vec<Flaw>,
}

/// An engine as the runner asks it. Unlike a [`Backend`], it can fail to get a reply at all.
pub trait Link: Send {
    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown>;

    /// If the latest reply was not the engine's own work, whose it was.
    fn handed_on(&self) -> Option<&'static str> {
        None
    }

    /// The requests from now on are this case's own, or smaller forms of it.
    fn turn_to(&mut self, _: &Case) {}

    /// Those of the latest reply.
    fn flaws(&self) -> Vec<Flaw> {
        Vec::new()
    }

    /// The inner error says why the request is unsupported.
    fn ask_for_message(&mut self, _: &Generate, _: &Http) -> Result<Result<Said, String>, Breakdown> {
        Ok(Err("http.message: only a server gives one".into()))
    }

    /// Sends requests at once. Each reply, or the first breakdown, comes with the number of its member.
    fn ask_together(&mut self, _: &[Member]) -> Result<Vec<(usize, Heard)>, (usize, Breakdown)> {
        Ok(vec![(0, Reply::unsupported("crowd", "only a server takes several requests at once").into())])
    }
}

impl<B: Backend + Send> Link for B {
    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown> {
        Ok(guarded(|| self.call(request)))
    }
}

/// A backend that panics loses that request only.
pub fn guarded(call: impl FnOnce() -> Reply) -> Reply {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Reply::error(format!("the backend panicked: {}", message.unwrap_or("no message")))
    })
}
