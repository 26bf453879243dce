//! The suite as trials of `cargo test`.

use std::env;
use std::sync::{Arc, Mutex};

use libtest_mimic::{Completion, Failed, Trial};
use logitmus_fixtures::Case;
use logitmus_oracle::{Backend, Request};

use crate::messages;
use crate::report::{CaseReport, Verdict};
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
    with_runners(name, move || Ok(Runner::greet(Box::new(open()?), None)?), None)
}

/// The runners that no trial is using, and the way to make another.
struct Pool<F> {
    open: F,
    idle: Mutex<Vec<Runner>>,
}

impl<F: Fn() -> Result<Runner, Failed>> Pool<F> {
    fn run(&self, case: &Case) -> Result<CaseReport, Failed> {
        let spare = self.idle.lock()?.pop();
        let mut runner = spare.map_or_else(&self.open, Ok)?;
        let report = runner.run(case).report;
        self.idle.lock()?.push(runner);
        Ok(report)
    }
}

/// With `may_decline`, a trial fails if the backend declines any other request.
pub(crate) fn with_runners(
    name: &str,
    open: impl Fn() -> Result<Runner, Failed> + Send + Sync + 'static,
    may_decline: Option<fn(&Request) -> bool>,
) -> Vec<Trial> {
    let cases = match logitmus_fixtures::embedded() {
        Ok(cases) => cases,
        Err(error) => return vec![Trial::test(format!("{name}::cases"), move || Err(error.into()))],
    };
    let pool = Arc::new(Pool { open, idle: Mutex::default() });
    // nextest counts a trial that ignores itself while running as passed, so it is told while it lists them.
    let is_listing_for_nextest =
        env::var_os("NEXTEST").is_some() && env::args_os().any(|word| word == "--list");
    let will_decline = |case: &Case| match may_decline {
        Some(may_decline) => may_decline(&case.request()),
        None => pool.run(case).is_ok_and(|report| report.verdict == Verdict::Unsupported),
    };
    let trial = |case: Case| {
        let is_ignored = case.scale || (is_listing_for_nextest && will_decline(&case));
        let (pool, title) = (Arc::clone(&pool), format!("{name}::{}", case.id));
        let repeat = format!("cargo test -- --include-ignored --exact {title}");
        let run = move || {
            let report = pool.run(&case)?;
            let why = report.message.clone().unwrap_or_default();
            match report.verdict {
                Verdict::Pass => Ok(Completion::Completed),
                Verdict::Unsupported if may_decline.is_none_or(|it| it(&case.request())) => {
                    Ok(Completion::ignored_with(why))
                }
                Verdict::Unsupported => Err(format!("unexpectedly unsupported: {why}").into()),
                Verdict::Fail | Verdict::Error => Err(messages::failure(&report, &repeat).into()),
            }
        };
        Trial::ignorable_test(title, run).with_ignored_flag(is_ignored)
    };
    cases.into_iter().map(trial).collect()
}
