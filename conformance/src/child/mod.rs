//! An outside engine: a child process that speaks the wire protocol.

mod process;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use logitmus_oracle::request::Hello;
use logitmus_oracle::{Answer, Backend, Reply, Request};
use serde_json::Value;

use crate::wire;
use process::Process;

/// No other process is started once this many cases in a row have cost one, and have taken this long.
/// Both are needed, since the cases of one feature stand together and may all crash quickly.
const LOSSES_IN_A_ROW: usize = 25;
const TIME_FOR_LOSSES: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub struct TimeLimits {
    pub start: Duration,
    pub case: Duration,
}

/// A crash, a hang or a line that is no reply costs one request; the next gets a fresh process.
pub struct ChildBackend {
    command: Vec<OsString>,
    limits: TimeLimits,
    process: Option<Process>,
    requests_sent: u64,
    losses_in_a_row: usize,
    last_reply: Instant,
    /// Why no process is started any more.
    given_up: Option<String>,
}

impl ChildBackend {
    pub fn new(command: Vec<OsString>, limits: TimeLimits) -> Self {
        Self {
            command,
            limits,
            process: None,
            requests_sent: 0,
            losses_in_a_row: 0,
            last_reply: Instant::now(),
            given_up: None,
        }
    }

    fn ask(&mut self, request: &Request, limit: Duration) -> Result<Reply, String> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::spawn(&self.command)
                .map_err(|error| format!("cannot start {}: {error}", self.command[0].display()))?,
        };
        let id = Value::from(self.requests_sent.to_string());
        self.requests_sent += 1;
        let reply = process.exchange(wire::line(&id, request), limit).and_then(|line| {
            wire::parse_reply(&line, &id, request).map_err(|cause| {
                let start = String::from_utf8_lossy(&line[..line.len().min(200)]);
                format!("sent a line that is no reply: {cause}\nthe line: {}", start.trim_end())
            })
        });
        match reply {
            Ok(reply) => {
                self.process = Some(process);
                Ok(reply)
            }
            Err(misdeed) => {
                let log = process.abandon();
                let heading = if log.is_empty() { "" } else { "\nthe end of its log:\n" };
                Err(format!("the engine {misdeed}{heading}{log}"))
            }
        }
    }

    fn restart(&mut self) -> Result<(), String> {
        if self.losses_in_a_row >= LOSSES_IN_A_ROW && self.last_reply.elapsed() > TIME_FOR_LOSSES {
            return Err(format!("it was lost on {} cases in a row", self.losses_in_a_row));
        }
        match self.ask(&Request::Hello(Hello::default()), self.limits.start)? {
            Reply::Result(Answer::Hello(_)) => Ok(()),
            _ => Err("it did not greet".into()),
        }
    }
}

impl Backend for ChildBackend {
    fn call(&mut self, request: &Request) -> Reply {
        if matches!(request, Request::Hello(_)) {
            return self.ask(request, self.limits.start).unwrap_or_else(Reply::error);
        }
        if self.process.is_none() && self.given_up.is_none() {
            self.given_up = self.restart().err();
        }
        if let Some(cause) = &self.given_up {
            return Reply::error(format!("{NOT_RESTARTED}: {cause}"));
        }
        let reply = self.ask(request, self.limits.case);
        match reply {
            Ok(_) => (self.losses_in_a_row, self.last_reply) = (0, Instant::now()),
            Err(_) => self.losses_in_a_row += 1,
        }
        reply.unwrap_or_else(Reply::error)
    }
}

/// Starts the message of a case that never reached an engine. No baseline may excuse one.
pub const NOT_RESTARTED: &str = "the engine could not be started again";
