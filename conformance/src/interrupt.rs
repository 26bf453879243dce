//! Ctrl-C ends a run after its present case, so that the child is ended and the results are kept.

use std::sync::atomic::{AtomicBool, Ordering};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn catch() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))
}

pub fn happened() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
