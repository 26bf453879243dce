//! The end of an adapter's standard error. The rest is read and dropped, so that no flood can block it.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Read, Write};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

const KEPT_BYTES: usize = 4096;
const SHOWN_LINES: usize = 12;
/// Sent down the log's own pipe, so it stands after all that the adapter has written, whether read yet or not.
const DIVIDER: &str = "\0logitmus\0";

pub(crate) struct Log {
    kept: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
    writer: Option<PipeWriter>,
}

impl Log {
    /// Also gives the pipe that the adapter is to write to.
    pub(crate) fn open() -> io::Result<(Self, PipeWriter)> {
        let (mut source, writer) = io::pipe()?;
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
        Ok((Self { kept, reader, writer: Some(writer.try_clone()?) }, writer))
    }

    /// What has been logged so far is not shown.
    pub(crate) fn forget(&mut self) {
        // It fails only if the reader is gone, and then nothing more is kept.
        let _ = self.writer.as_mut().map(|writer| writer.write_all(DIVIDER.as_bytes()));
    }

    /// The log cannot end before this.
    pub(crate) fn close(&mut self) {
        self.writer = None;
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }

    pub(crate) fn last_lines(&self) -> String {
        let bytes: Vec<u8> = self.kept.lock().map(|kept| kept.iter().copied().collect()).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let text = text.rsplit(DIVIDER).next().unwrap_or_default();
        // A progress bar draws itself again after a carriage return.
        let lines = Vec::from_iter(text.lines().filter_map(|line| line.trim_end().rsplit('\r').next()));
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
    }
}
