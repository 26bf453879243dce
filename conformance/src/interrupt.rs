//! Ctrl-C ends a run after its present case, so that the child is ended and the results are kept.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// An adapter is ended well within this time. Signals sooner than it are one, as `timeout` sends two.
const INSISTING: Duration = Duration::from_secs(3);

static FIRST: OnceLock<Instant> = OnceLock::new();

/// A later interrupt exits at once: a built-in backend cannot be stopped within a case.
pub(crate) fn catch() -> Result<(), ctrlc::Error> {
    #[cfg(unix)]
    let was_under_nohup = ignore_hangups();
    ctrlc::set_handler(|| {
        if FIRST.get_or_init(Instant::now).elapsed() > INSISTING {
            std::process::exit(crate::status::NO_RUN.into());
        }
    })?;
    #[cfg(unix)]
    if was_under_nohup {
        ignore_hangups();
    }
    Ok(())
}

/// Gives whether they were ignored already.
#[cfg(unix)]
fn ignore_hangups() -> bool {
    // SAFETY: no handler is installed, and a signal may be ignored at any time.
    unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) == libc::SIG_IGN }
}

/// Ends the run as Ctrl-C would.
pub(crate) fn raise() {
    FIRST.get_or_init(Instant::now);
}

pub(crate) fn happened() -> bool {
    FIRST.get().is_some()
}
