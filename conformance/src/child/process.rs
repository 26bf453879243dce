//! One life of an adapter's process. Every pipe has its own thread, so none can block the run.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use logitmus_protocol::wire::{self, Line, MAX_LINE_BYTES};

use super::family;
use super::log::Log;
use crate::interrupt;

const POLL: Duration = Duration::from_millis(20);
/// How long a process gets to exit once its input or output is closed.
const GRACE: Duration = Duration::from_secs(2);
/// How long the last bytes of a process that has gone may take to be read.
const STRAGGLING: Duration = Duration::from_secs(1);

/// The path of this command. Installed from a wheel, it is a script, and the process is Python.
pub(crate) static PROGRAM: OnceLock<Option<PathBuf>> = OnceLock::new();

pub(crate) struct Process {
    child: Child,
    requests: Option<Sender<String>>,
    replies: Receiver<Line>,
    is_within_a_line: Arc<AtomicBool>,
    log: Log,
    has_been_ended: bool,
}

/// Why no line came.
pub(crate) enum Silence {
    TimeIsUp {
        is_within_a_line: bool,
    },
    /// What the process did instead.
    Lost(String),
}

impl Process {
    pub(crate) fn spawn(words: &[OsString]) -> io::Result<Self> {
        let mut command = Command::new(&words[0]);
        let (log, errors) = Log::open()?;
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        // An adapter may need `export-model`, and this binary need not be on the PATH.
        command.envs(PROGRAM.get().into_iter().flatten().map(|program| ("LOGITMUS_BIN", program)));
        family::keep_together(&mut command);
        let mut child = command.spawn()?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            unreachable!("both were piped");
        };

        let (requests, unsent) = mpsc::channel::<String>();
        thread::spawn(move || unsent.iter().try_for_each(|line| input.write_all(line.as_bytes())));
        // Bounded, so that an adapter that floods its output cannot fill our memory.
        let (read, replies) = mpsc::sync_channel(1);
        let is_within_a_line = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_within_a_line);
        thread::spawn(move || forward_lines(output, &read, &flag));
        Ok(Self { child, requests: Some(requests), replies, is_within_a_line, log, has_been_ended: false })
    }

    /// The log so far is that of earlier requests, unless it tells why the process is gone already.
    pub(crate) fn forget_log(&mut self) {
        if !self.has_exited() {
            self.log.forget();
        }
    }

    pub(crate) fn send(&self, line: String) {
        // If the process has closed its input, waiting for the reply finds out why.
        let _ = self.requests.as_ref().map(|requests| requests.send(line + "\n"));
    }

    /// The next line, if it comes within `limit` of `started`.
    pub(crate) fn receive(&mut self, started: Instant, limit: Duration) -> Result<Vec<u8>, Silence> {
        let mut has_exited = false;
        loop {
            if interrupt::happened() {
                return Err(Silence::Lost("was interrupted".into()));
            }
            if !has_exited && started.elapsed() > limit {
                return Err(Silence::TimeIsUp {
                    is_within_a_line: self.is_within_a_line.load(Ordering::Relaxed),
                });
            }
            match self.replies.recv_timeout(if has_exited { STRAGGLING } else { POLL }) {
                Ok(Line::Whole(line)) => return Ok(line),
                Ok(Line::TooLong) => {
                    return Err(Silence::Lost(format!("sent a line of more than {MAX_LINE_BYTES} bytes")));
                }
                Err(RecvTimeoutError::Timeout) if !has_exited => has_exited = self.has_exited(),
                // Its own children may hold the pipe open after it has gone.
                _ => return Err(Silence::Lost(self.how_it_ended())),
            }
        }
    }

    fn has_exited(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    fn how_it_ended(&mut self) -> String {
        wait_until(GRACE, || self.has_exited());
        match self.child.try_wait() {
            // Whether a core was dumped depends on the machine, and would unsettle a baseline.
            Ok(Some(status)) => {
                format!("ended without a reply ({})", status.to_string().replace(" (core dumped)", ""))
            }
            _ => "closed its standard output without a reply".into(),
        }
    }

    /// Ends the process at once, and gives the end of its log.
    pub(crate) fn abandon(mut self) -> String {
        self.end();
        self.log.close();
        wait_until(STRAGGLING, || self.log.has_ended());
        self.log.last_lines()
    }

    /// Asks the process to exit, and gives the first line that it had sent and that nobody asked for.
    pub(crate) fn dismiss(mut self) -> Option<Vec<u8>> {
        self.let_go();
        match self.replies.recv_timeout(STRAGGLING) {
            Ok(Line::Whole(line)) => Some(line),
            Ok(Line::TooLong) => Some(b"(too long to read)".into()),
            _ => None,
        }
    }

    /// Closing its input asks an adapter to exit.
    fn let_go(&mut self) {
        if self.requests.take().is_some() {
            wait_until(GRACE, || self.has_exited());
        }
        self.end();
    }

    fn end(&mut self) {
        self.requests = None;
        if !std::mem::replace(&mut self.has_been_ended, true) {
            family::end(&mut self.child);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// Passes on every line that is not blank.
fn forward_lines(output: ChildStdout, lines: &SyncSender<Line>, is_within_a_line: &AtomicBool) {
    let mut output = BufReader::new(output);
    loop {
        is_within_a_line.store(output.fill_buf().is_ok_and(|bytes| !bytes.is_empty()), Ordering::Relaxed);
        let line = wire::read_line(&mut output).unwrap_or(Line::End);
        is_within_a_line.store(false, Ordering::Relaxed);
        match line {
            Line::Whole(bytes) if bytes.trim_ascii().is_empty() => {}
            Line::Whole(_) => match lines.send(line) {
                Ok(()) => {}
                Err(_) => return,
            },
            last => return drop(lines.send(last)),
        }
    }
}

fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() && started.elapsed() < limit {
        thread::sleep(Duration::from_millis(2));
    }
}
