//! An outside engine: a child process that speaks the wire protocol.

mod budget;
mod family;
mod log;
mod process;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use logitmus_protocol::request::Hello;
use logitmus_protocol::{Answer, Reply, Request, wire};
use logitmus_suite::link::{Breakdown, ErrorKind, Link};
use serde_json::Value;

use budget::Budget;
pub(crate) use process::PROGRAM;
use process::{Process, Silence};

const ANSWERED_TWICE: &str = "answered one request twice";
/// So much of a line that is no reply is shown.
const SHOWN_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub start: Duration,
    pub case: Duration,
    pub restarts: usize,
}

/// A crash, a hang or a line that is no reply costs one request; the next gets a fresh process.
///
/// A surplus reply shows only once its case has been judged. So the runner has one clone of this as its
/// backend, and whoever drives the runner keeps another, to ask for such late faults.
#[derive(Clone)]
pub(crate) struct ChildBackend(Arc<Mutex<Conversation>>);

/// The message of each, by the number of its case.
pub(crate) type LateFaults = BTreeMap<usize, String>;

struct Conversation {
    command: Vec<OsString>,
    patience: Patience,
    budget: Budget,
    process: Option<Process>,
    requests_sent: u64,
    /// Why no process is started any more.
    given_up: Option<String>,
    case: usize,
    /// The id of the latest reply, and its case unless it was a greeting.
    answered: Option<(Value, Option<usize>)>,
    late_faults: LateFaults,
}

/// What cost a process its life.
struct Loss {
    misdeed: String,
    is_a_hang: bool,
}

impl From<String> for Loss {
    fn from(misdeed: String) -> Self {
        Self { misdeed, is_a_hang: false }
    }
}

impl ChildBackend {
    pub(crate) fn new(command: Vec<OsString>, patience: Patience) -> Self {
        Self(Arc::new(Mutex::new(Conversation::new(command, patience))))
    }

    /// Ends the process, and forgets its losses. The next request gets a new one, as a new run would.
    pub(crate) fn start_afresh(&self) {
        let mut conversation = self.conversation();
        *conversation = Conversation::new(conversation.command.clone(), conversation.patience);
    }

    /// Whether the next request is the first of its process, but for the handshake.
    pub(crate) fn is_fresh(&self) -> bool {
        !matches!(self.conversation().answered, Some((_, Some(_))))
    }

    fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The requests from now on belong to the case with this number.
    pub(crate) fn turn_to(&self, case: usize) {
        self.conversation().case = case;
    }

    pub(crate) fn take_late_faults(&self) -> LateFaults {
        std::mem::take(&mut self.conversation().late_faults)
    }

    /// Lets the process exit, and gives the late faults that are left, such as a line after its last reply.
    pub(crate) fn dismiss(&self) -> LateFaults {
        let mut conversation = self.conversation();
        let surplus = conversation.process.take().and_then(Process::dismiss);
        if let (Some(line), Some((id, Some(case)))) = (surplus, conversation.answered.take()) {
            let is_repeat = wire::parse_object(&line).is_ok_and(|fields| fields.get("id") == Some(&id));
            let misdeed = if is_repeat { ANSWERED_TWICE } else { "sent a line after its last reply" };
            conversation.note_late_fault(case, misdeed, &line);
        }
        std::mem::take(&mut conversation.late_faults)
    }
}

impl Link for ChildBackend {
    fn ask(&mut self, request: &Request) -> Result<Reply, Breakdown> {
        let mut conversation = self.conversation();
        if !matches!(request, Request::Hello(_)) {
            conversation.revive(request.op()).map_err(|cause| Breakdown {
                kind: ErrorKind::NotRestarted,
                message: format!("the engine was not started again: {cause}"),
            })?;
        }
        conversation.ask(request).map_err(|message| Breakdown { kind: ErrorKind::Lost, message })
    }
}

impl Conversation {
    fn new(command: Vec<OsString>, patience: Patience) -> Self {
        Self {
            command,
            patience,
            budget: Budget::new(patience.restarts),
            process: None,
            requests_sent: 0,
            given_up: None,
            case: 0,
            answered: None,
            late_faults: LateFaults::new(),
        }
    }

    fn revive(&mut self, op: &str) -> Result<(), String> {
        let allowance = self.budget.check(op);
        if allowance.is_ok() && self.process.is_none() && self.given_up.is_none() {
            self.given_up = match self.ask(&Request::Hello(Hello::default())) {
                Ok(Reply::Result(Answer::Hello(_))) => None,
                Ok(_) => Some("it did not answer the handshake".into()),
                Err(cause) => Some(cause),
            };
        }
        self.given_up.clone().map_or(allowance, Err)
    }

    fn ask(&mut self, request: &Request) -> Result<Reply, String> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => Process::spawn(&self.command)
                .map_err(|error| format!("cannot start {}: {error}", self.command[0].display()))?,
        };
        let is_a_case = !matches!(request, Request::Hello(_));
        let id = Value::from(self.requests_sent.to_string());
        self.requests_sent += 1;
        if is_a_case {
            process.forget_log();
        }
        process.send(wire::line(&id, request));
        match self.await_reply(&mut process, &id, request) {
            Ok(reply) => {
                if is_a_case {
                    self.budget.note_reply();
                }
                (self.process, self.answered) = (Some(process), Some((id, is_a_case.then_some(self.case))));
                Ok(reply)
            }
            Err(Loss { misdeed, is_a_hang }) => {
                self.budget.note_loss(request.op(), is_a_hang);
                self.answered = None;
                let log = process.abandon();
                let heading = if log.is_empty() { "" } else { "\nthe end of its log:\n" };
                Err(format!("the engine {misdeed}{heading}{log}"))
            }
        }
    }

    fn await_reply(&mut self, process: &mut Process, id: &Value, request: &Request) -> Result<Reply, Loss> {
        let (limit, flag) = match request {
            Request::Hello(_) => (self.patience.start, "--start-timeout"),
            _ => (self.patience.case, "--timeout"),
        };
        let started = Instant::now();
        loop {
            let line = process.receive(started, limit).map_err(|silence| match silence {
                Silence::Lost(misdeed) => misdeed.into(),
                Silence::TimeIsUp { is_within_a_line } => hang(limit, flag, is_within_a_line),
            })?;
            let no_reply = |cause| format!("sent a line that is no reply: {cause}\n{}", quote(&line));
            let advice = if line.starts_with(b"{") { "" } else { ONLY_REPLIES };
            let fields = wire::parse_object(&line).map_err(|cause| no_reply(cause) + advice)?;
            match self.answered.as_ref().filter(|(answered, _)| fields.get("id") == Some(answered)) {
                None => return Ok(wire::reply_from(&fields, id, request).map_err(no_reply)?),
                Some((_, None)) => {
                    return Err(format!("sent the id of the greeting again\n{}", quote(&line)).into());
                }
                Some(&(_, Some(case))) => self.note_late_fault(case, ANSWERED_TWICE, &line),
            }
        }
    }

    fn note_late_fault(&mut self, case: usize, misdeed: &str, line: &[u8]) {
        self.late_faults.entry(case).or_insert_with(|| format!("the engine {misdeed}\n{}", quote(line)));
    }
}

const ONLY_REPLIES: &str = "\nstandard output is for replies alone; a log goes to standard error";

fn hang(limit: Duration, flag: &str, is_within_a_line: bool) -> Loss {
    let hint = match is_within_a_line {
        true => "it sent part of a line, and no line feed".into(),
        false => format!("if it is only slow, raise {flag}; and it must flush each reply"),
    };
    let misdeed = format!("gave no reply within the time limit of {} s\n{hint}", limit.as_secs_f64());
    Loss { misdeed, is_a_hang: true }
}

fn quote(line: &[u8]) -> String {
    format!("the line: {}", String::from_utf8_lossy(&line[..line.len().min(SHOWN_BYTES)]).trim_end())
}
