//! The suite as trials of `cargo test`.

use std::env;
use std::path::Path;
use std::sync::{Arc, Mutex};

use libtest_mimic::{Completion, Failed, Trial};
use logitmus_fixtures::Case;
use logitmus_protocol::Backend;

use crate::baseline::Baseline;
use crate::expected::{self, Commands, Declines, Expected, TestResult};
use crate::runner::Runner;

const WRITE: &str = "LOGITMUS_WRITE_BASELINE";

/// One trial for each case, named `name::id`, for a test target with `harness = false`.
///
/// `open` makes a backend when a trial needs one and all the others are busy. A case that the backend
/// does not support shows as ignored, never as passed.
///
/// ```no_run
/// use logitmus_suite::libtest_mimic::{Arguments, run};
///
/// let trials = logitmus_suite::trials("my-engine", || Ok(logitmus_suite::Oracle::default()));
/// run(&Arguments::from_args(), trials).exit();
/// ```
pub fn trials<B: Backend + Send + 'static>(
    name: &str,
    open: impl Fn() -> Result<B, Failed> + Send + Sync + 'static,
) -> Vec<Trial> {
    with_cases(name, |cases| Ok(Pool::of(open).trials(name, cases, Expected::NoFailure)))
}

/// Like [`trials`], for an engine with known failures: a trial fails if its case differs from the `baseline`
/// file, even by passing. A known failure shows as ignored, with its bug. Every trial fails if the dtype or the
/// profile is not the file's. One more trial, `name::baseline`, fails if the file names a case that does not exist.
///
/// With `LOGITMUS_WRITE_BASELINE=1` in the environment, that is the only trial. It runs every case but the
/// largest and writes the file, keeping the bugs in it. The file is the one that `logitmus run --baseline` takes.
pub fn trials_with_baseline<B: Backend + Send + 'static>(
    name: &str,
    baseline: impl AsRef<Path>,
    open: impl Fn() -> Result<B, Failed> + Send + Sync + 'static,
) -> Vec<Trial> {
    let (path, title, pool) = (baseline.as_ref().to_owned(), format!("{name}::baseline"), Pool::of(open));
    with_cases(name, |cases| {
        if env::var_os(WRITE).is_some_and(|value| value == "1") {
            return Ok(vec![Trial::test(title, move || pool.write_baseline(&path, &cases))]);
        }
        anyhow::ensure!(path.exists(), "there is no baseline at {}; {WRITE}=1 writes one", path.display());
        let baseline = Baseline::read(&path)?;
        let stale = expected::stale_entries(&baseline, &path, &cases);
        let mut trials = pool.trials(name, cases, Expected::Baseline(Box::new(baseline)));
        trials.push(Trial::test(title, move || stale.map_or(Ok(()), |why| Err(why.into()))));
        Ok(trials)
    })
}

/// A trial also fails if the backend declines anything but what `declines` says.
#[doc(hidden)]
pub fn built_in_trials(
    name: &str,
    open: impl Fn() -> Result<Runner, Failed> + Send + Sync + 'static,
    declines: Declines,
) -> Vec<Trial> {
    let pool = Pool { open: Box::new(open), idle: Mutex::default() };
    with_cases(name, |cases| {
        for (id, _) in declines.cases {
            anyhow::ensure!(cases.iter().any(|case| case.id == *id), "there is no case {id} to decline");
        }
        Ok(pool.trials(name, cases, Expected::DeclinesOnly(declines)))
    })
}

/// Where the trials cannot be made, there is one that fails with the cause.
fn with_cases(name: &str, make: impl FnOnce(Vec<Case>) -> anyhow::Result<Vec<Trial>>) -> Vec<Trial> {
    let made = logitmus_fixtures::embedded().map_err(anyhow::Error::from).and_then(make);
    made.unwrap_or_else(|error| {
        vec![Trial::test(format!("{name}::cases"), move || Err(format!("{error:#}").into()))]
    })
}

/// The runners that no trial is using, and the way to make another.
struct Pool {
    open: Box<dyn Fn() -> Result<Runner, Failed> + Send + Sync>,
    idle: Mutex<Vec<Runner>>,
}

impl Pool {
    fn of<B: Backend + Send + 'static>(open: impl Fn() -> Result<B, Failed> + Send + Sync + 'static) -> Self {
        let greet = move || Ok(Runner::greet(open()?, None).map_err(|error| format!("{error:#}"))?);
        Self { open: Box::new(greet), idle: Mutex::default() }
    }

    /// Gives why the trial is ignored, if it is.
    fn run(&self, case: &Case, expected: &Expected, repeat: &str) -> Result<Option<String>, Failed> {
        let spare = self.idle.lock()?.pop();
        let mut runner = spare.map_or_else(&self.open, Ok)?;
        let write_baseline = &format!("{WRITE}=1 cargo test");
        let result = expected.weigh(case, &mut runner, &Commands { repeat, write_baseline });
        self.idle.lock()?.push(runner);
        match result {
            TestResult::Passed => Ok(None),
            TestResult::Unsupported(why) | TestResult::KnownFailure(why) => Ok(Some(why)),
            TestResult::Failed(why) => Err(why.into()),
        }
    }

    fn trials(self, name: &str, cases: Vec<Case>, expected: Expected) -> Vec<Trial> {
        let (pool, expected) = (Arc::new(self), Arc::new(expected));
        // nextest counts a trial that ignores itself while running as passed, so it is told while it lists them.
        let is_listing_for_nextest =
            env::var_os("NEXTEST").is_some() && env::args_os().any(|word| word == "--list");
        let will_be_ignored = |case: &Case| match *expected {
            Expected::DeclinesOnly(declines) => declines.covers(case),
            _ => matches!(pool.run(case, &expected, ""), Ok(Some(_))),
        };
        let trial = |case: Case| {
            let is_ignored = case.scale || (is_listing_for_nextest && will_be_ignored(&case));
            let (pool, expected, title) =
                (Arc::clone(&pool), Arc::clone(&expected), format!("{name}::{}", case.id));
            let repeat = format!("cargo test -- --include-ignored --exact {title}");
            let run = move || {
                let ignored = pool.run(&case, &expected, &repeat)?;
                Ok(ignored.map_or(Completion::Completed, Completion::ignored_with))
            };
            Trial::ignorable_test(title, run).with_ignored_flag(is_ignored)
        };
        cases.into_iter().map(trial).collect()
    }

    fn write_baseline(&self, path: &Path, corpus: &[Case]) -> Result<(), Failed> {
        let news = expected::write_baseline(path, &mut (self.open)()?, corpus, |case| !case.scale, || Ok(()));
        news.map_err(|error| format!("{error:#}"))?.iter().for_each(|line| eprintln!("{line}"));
        Ok(())
    }
}
