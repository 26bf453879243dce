//! Sends several requests at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::call::Call;
use crate::client::{Client, Received};
use crate::trouble::Trouble;

/// How long to wait after each status 429 in a row, unless the server says. After the last, the run ends.
const PAUSE_SECONDS: [u64; 3] = [1, 2, 4];
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How soon an interrupt is noticed.
const GLANCE: Duration = Duration::from_millis(50);

pub(crate) struct Pool {
    pub client: Arc<Client>,
    pub concurrency: usize,
    pub is_interrupted: fn() -> bool,
}

impl Pool {
    /// Calls begin in their order. After a trouble none begins, and the earliest call that had one is given.
    pub(crate) fn send(&self, calls: &[Call]) -> Result<Vec<Received>, (usize, Trouble)> {
        let queue = Arc::new((calls.to_vec(), AtomicUsize::new(0), AtomicBool::new(false)));
        let (sender, receiver) = mpsc::channel();
        // The threads are not scoped, so that an interrupt need not wait for a server that has stalled.
        for _ in 0..self.concurrency.min(calls.len()) {
            let (client, queue, sender) = (self.client.clone(), queue.clone(), sender.clone());
            thread::spawn(move || {
                let (calls, next, has_failed) = &*queue;
                while !has_failed.load(Ordering::SeqCst) {
                    let index = next.fetch_add(1, Ordering::SeqCst);
                    let Some(call) = calls.get(index) else { break };
                    thread::sleep(call.delay);
                    let outcome =
                        patiently(&client, || client.post(call.path(), &call.body, call.most_events));
                    has_failed.fetch_or(outcome.is_err(), Ordering::SeqCst);
                    if sender.send((index, outcome)).is_err() {
                        break;
                    }
                }
            });
        }
        drop(sender);
        let mut outcomes = self.gather(&receiver).map_err(|trouble| (0, trouble))?;
        outcomes.sort_by_key(|(index, _)| *index);
        outcomes.into_iter().map(|(index, outcome)| outcome.map_err(|trouble| (index, trouble))).collect()
    }

    pub(crate) fn get(&self, path: &'static str) -> Result<Received, Trouble> {
        let (client, (sender, receiver)) = (self.client.clone(), mpsc::channel());
        thread::spawn(move || _ = sender.send(patiently(&client, || client.get(path))));
        self.gather(&receiver)?.remove(0)
    }

    /// All that the threads send, unless the run is interrupted first.
    fn gather<T>(&self, receiver: &Receiver<T>) -> Result<Vec<T>, Trouble> {
        let mut outcomes = Vec::new();
        loop {
            match receiver.recv_timeout(GLANCE) {
                _ if (self.is_interrupted)() => return Err(Trouble::Final("interrupted".into())),
                Ok(outcome) => outcomes.push(outcome),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(outcomes),
            }
        }
    }
}

/// Tries again while the server is busy.
fn patiently(client: &Client, exchange: impl Fn() -> Result<Received, Trouble>) -> Result<Received, Trouble> {
    for seconds in PAUSE_SECONDS {
        match exchange() {
            Err(Trouble::Busy(asked)) => {
                thread::sleep(
                    asked.unwrap_or(Duration::from_secs(seconds)).min(LONGEST_PAUSE).min(client.timeout),
                );
            }
            outcome => return outcome,
        }
    }
    exchange()
}
