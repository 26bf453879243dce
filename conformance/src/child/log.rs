//! The end of an adapter's standard error. The rest is read and dropped, so that no flood can block it.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

const KEPT_BYTES: usize = 4096;
const SHOWN_LINES: usize = 12;

pub(crate) struct Log {
    kept: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
}

impl Log {
    pub(crate) fn follow(mut source: impl Read + Send + 'static) -> Self {
        let kept = Arc::new(Mutex::new(VecDeque::new()));
        let shared = Arc::clone(&kept);
        let reader = thread::spawn(move || {
            let mut chunk = [0; 1 << 16];
            while let (Ok(length @ 1..), Ok(mut kept)) = (source.read(&mut chunk), shared.lock()) {
                kept.extend(&chunk[..length]);
                let surplus = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..surplus);
            }
        });
        Self { kept, reader }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }

    pub(crate) fn last_lines(&self) -> String {
        let bytes: Vec<u8> = self.kept.lock().map(|kept| kept.iter().copied().collect()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        // A progress bar draws itself again after a carriage return.
        let lines = Vec::from_iter(text.lines().filter_map(|line| line.trim_end().rsplit('\r').next()));
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
    }
}
