//! One life of an adapter's process. Every pipe has its own thread, so none can block the run.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::interrupt;
use crate::wire::{self, Line, MAX_LINE_BYTES};

const LOG_BYTES: usize = 4096;
const LOG_LINES: usize = 12;
const POLL: Duration = Duration::from_millis(20);
/// How long a process gets to exit once its input or output is closed.
const GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    child: Child,
    requests: Option<Sender<String>>,
    replies: Receiver<Line>,
    log: Arc<Mutex<VecDeque<u8>>>,
    log_reader: JoinHandle<()>,
}

impl Process {
    pub fn spawn(words: &[OsString]) -> io::Result<Self> {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // An adapter may need `export-model`, and this binary need not be on the PATH.
        command.envs(std::env::current_exe().map(|binary| ("LOGITMUS_BIN", binary)));
        // A group of its own lets us end its children with it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn()?;
        let (Some(mut input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three were piped");
        };

        let (requests, unsent) = mpsc::channel::<String>();
        thread::spawn(move || unsent.iter().try_for_each(|line| input.write_all(line.as_bytes())));

        // Bounded, so that an adapter that floods its output cannot fill our memory.
        let (read, replies) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut output = BufReader::new(output);
            loop {
                let line = wire::read_line(&mut output).unwrap_or(Line::End);
                let is_last = !matches!(line, Line::Whole(_));
                if read.send(line).is_err() || is_last {
                    break;
                }
            }
        });

        let log = Arc::new(Mutex::new(VecDeque::new()));
        let tail = Arc::clone(&log);
        let log_reader = thread::spawn(move || {
            let mut chunk = [0; 1 << 16];
            while let (Ok(length @ 1..), Ok(mut tail)) = (errors.read(&mut chunk), tail.lock()) {
                tail.extend(&chunk[..length]);
                let surplus = tail.len().saturating_sub(LOG_BYTES);
                tail.drain(..surplus);
            }
        });
        Ok(Self { child, requests: Some(requests), replies, log, log_reader })
    }

    /// Sends a line and waits for one. The error says what the process did instead.
    pub fn exchange(&mut self, line: String, limit: Duration) -> Result<Vec<u8>, String> {
        // If the process has closed its input, waiting for the reply finds out why.
        let _ = self.requests.as_ref().map(|requests| requests.send(line + "\n"));
        let started = Instant::now();
        let mut has_exited = false;
        loop {
            match self.replies.recv_timeout(if has_exited { 10 * POLL } else { POLL }) {
                Ok(Line::Whole(reply)) => return Ok(reply),
                Ok(Line::TooLong) => return Err(format!("sent a line of more than {MAX_LINE_BYTES} bytes")),
                Err(RecvTimeoutError::Timeout) if interrupt::happened() => {
                    return Err("was interrupted".into());
                }
                // Its own children may hold the pipe open after it has gone.
                Err(RecvTimeoutError::Timeout) if !has_exited => {
                    has_exited = !matches!(self.child.try_wait(), Ok(None));
                    if !has_exited && started.elapsed() > limit {
                        return Err(format!(
                            "gave no reply within the time limit of {} s",
                            limit.as_secs_f64()
                        ));
                    }
                }
                _ => return Err(self.how_it_ended()),
            }
        }
    }

    fn how_it_ended(&mut self) -> String {
        wait_until(GRACE, || !matches!(self.child.try_wait(), Ok(None)));
        match self.child.try_wait() {
            // Whether a core was dumped depends on the machine, and would unsettle a baseline.
            Ok(Some(status)) => {
                format!("ended without a reply ({})", status.to_string().replace(" (core dumped)", ""))
            }
            _ => "closed its standard output without a reply".into(),
        }
    }

    /// Ends the process at once, and gives the end of its log.
    pub fn abandon(mut self) -> String {
        self.kill();
        wait_until(10 * POLL, || self.log_reader.is_finished());
        let bytes: Vec<u8> = self.log.lock().map(|log| log.iter().copied().collect()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<&str> = text.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
    }

    fn kill(&mut self) {
        // Each of these fails only if the process is gone already.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::KILL,
        );
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.requests = None;
    }
}

impl Drop for Process {
    /// Closing its input asks an adapter to exit.
    fn drop(&mut self) {
        if self.requests.take().is_some() {
            wait_until(GRACE, || !matches!(self.child.try_wait(), Ok(None)));
            self.kill();
        }
    }
}

fn wait_until(limit: Duration, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() && started.elapsed() < limit {
        thread::sleep(Duration::from_millis(2));
    }
}
