//! Ctrl-C ends a run after its present case, so that the child is ended and the results are kept.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// An adapter is ended well within this time. Signals sooner than it are one, as `timeout` sends two.
const INSISTING: Duration = Duration::from_secs(3);

static FIRST: OnceLock<Instant> = OnceLock::new();

/// A later interrupt exits at once: a built-in backend cannot be stopped within a case.
pub fn catch() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| {
        if FIRST.get_or_init(Instant::now).elapsed() > INSISTING {
            std::process::exit(crate::cli::NO_RUN.into());
        }
    })
}

pub fn happened() -> bool {
    FIRST.get().is_some()
}
