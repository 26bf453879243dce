//! The suite as trials of `cargo test`.

use std::sync::{Arc, Mutex};

use libtest_mimic::{Completion, Failed, Trial};
use logitmus_fixtures::Case;
use logitmus_oracle::Backend;

use crate::messages;
use crate::report::Verdict;
use crate::runner::Runner;

/// One trial for each case, named `name::id`, for a test target with `harness = false`.
///
/// `open` makes a backend when a trial needs one and all the others are busy. A case that the backend
/// does not support shows as ignored, never as passed.
///
/// ```no_run
/// use logitmus::libtest_mimic::{Arguments, run};
///
/// let trials = logitmus::trials("my-engine", || Ok(logitmus::Oracle::default()));
/// run(&Arguments::from_args(), trials).exit();
/// ```
pub fn trials<B: Backend + Send + 'static>(
    name: &str,
    open: impl Fn() -> Result<B, Failed> + Send + Sync + 'static,
) -> Vec<Trial> {
    with_runners(name, move || Ok(Runner::greet(Box::new(open()?), None)?))
}

pub(crate) fn with_runners(
    name: &str,
    open: impl Fn() -> Result<Runner, Failed> + Send + Sync + 'static,
) -> Vec<Trial> {
    let cases = match logitmus_fixtures::embedded() {
        Ok(cases) => cases,
        Err(error) => return vec![Trial::test(format!("{name}::cases"), move || Err(error.into()))],
    };
    let pool = Arc::new((open, Mutex::new(Vec::new())));
    let trial = |case: Case| {
        let (pool, title, is_scale) = (Arc::clone(&pool), format!("{name}::{}", case.id), case.scale);
        let repeat = format!("cargo test -- --exact {title}");
        let run = move || {
            let (open, idle) = &*pool;
            let spare = idle.lock()?.pop();
            let mut runner = spare.map_or_else(open, Ok)?;
            let report = runner.run(&case).report;
            idle.lock()?.push(runner);
            match report.verdict {
                Verdict::Pass => Ok(Completion::Completed),
                Verdict::Unsupported => Ok(Completion::ignored_with(report.message.unwrap_or_default())),
                Verdict::Fail | Verdict::Error => Err(messages::failure(&report, &repeat).into()),
            }
        };
        Trial::ignorable_test(title, run).with_ignored_flag(is_scale)
    };
    cases.into_iter().map(trial).collect()
}
