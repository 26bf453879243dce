//! The suite as trials of `cargo test`.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use libtest_mimic::{Completion, Failed, Trial};
use logitmus_fixtures::Case;
use logitmus_protocol::{Backend, Request};

use crate::baseline::Baseline;
use crate::report::{Report, Verdict};
use crate::runner::Runner;
use crate::{files, messages, show};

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
            return Ok(vec![Trial::test(title, move || pool.write_baseline(path, &cases))]);
        }
        anyhow::ensure!(path.exists(), "there is no baseline at {}; {WRITE}=1 writes one", path.display());
        let baseline = Baseline::read(&path)?;
        let stale = Vec::from_iter(baseline.stale_ids(&cases)).join(", ");
        let mut trials = pool.trials(name, cases, Expected::Baseline(Box::new(baseline)));
        trials.push(Trial::test(title, move || match stale.as_str() {
            "" => Ok(()),
            _ => Err(format!("{} names cases that do not exist: {stale}", path.display()).into()),
        }));
        Ok(trials)
    })
}

/// All that a built-in backend may answer `unsupported`.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Declines {
    /// It has no code for these.
    pub requests: fn(&Request) -> bool,
    /// The ids of the cases that it must decline besides, each with the reason that its reply must give.
    pub cases: &'static [(&'static str, &'static str)],
}

impl Declines {
    fn reason_for(&self, case: &Case) -> Option<&'static str> {
        self.cases.iter().find(|(id, _)| *id == case.id).map(|&(_, reason)| reason)
    }

    fn covers(&self, case: &Case) -> bool {
        self.reason_for(case).is_some()
            || case.sequence().iter().chain([case]).any(|it| (self.requests)(&it.request()))
    }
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

enum Expected {
    NoFailure,
    DeclinesOnly(Declines),
    Baseline(Box<Baseline>),
}

impl Expected {
    /// Runs a case. Gives why its trial is ignored, if it is; or why it fails.
    fn weigh(&self, case: &Case, runner: &mut Runner, repeat: &str) -> Result<Option<String>, String> {
        let report = &runner.run(case).report;
        let why = show::line(report.message.as_deref().unwrap_or_default());
        if let Self::Baseline(baseline) = self {
            // In every trial, so that no filter leaves the conditions unchecked.
            let conditions = baseline.changed_conditions(&runner.judge.greeting, &runner.judge.profile);
            let mut text = String::from_iter(conditions.iter().map(|change| show::inert(change) + "\n"));
            text.extend(baseline.compare(report).map(|it| messages::difference(report, &it, repeat)));
            if !text.is_empty() {
                return Err(format!("{text}  if that is intended: {WRITE}=1 cargo test"));
            }
        }
        if let Self::DeclinesOnly(declines) = self
            && let Some(reason) = declines.reason_for(case)
            && !(report.verdict == Verdict::Unsupported && why.contains(reason))
        {
            return Err(format!("it is listed as {reason}, but its verdict is {:?}: {why}", report.verdict));
        }
        match (report.verdict, self) {
            (Verdict::Pass, _) => Ok(None),
            (Verdict::Unsupported, Self::DeclinesOnly(declines)) if !declines.covers(case) => {
                Err(format!("unexpectedly unsupported: {why}"))
            }
            (Verdict::Unsupported, _) => Ok(Some(why)),
            (Verdict::Fail | Verdict::Error, Self::Baseline(baseline)) => {
                Ok(Some(format!("known failure: {}", baseline.excuse(&case.id))))
            }
            (Verdict::Fail | Verdict::Error, _) => Err(messages::failure(report, repeat)),
        }
    }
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

    fn run(&self, case: &Case, expected: &Expected, repeat: &str) -> Result<Option<String>, Failed> {
        let spare = self.idle.lock()?.pop();
        let mut runner = spare.map_or_else(&self.open, Ok)?;
        let outcome = expected.weigh(case, &mut runner, repeat);
        self.idle.lock()?.push(runner);
        Ok(outcome?)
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

    fn write_baseline(&self, path: PathBuf, corpus: &[Case]) -> Result<(), Failed> {
        let mut runner = (self.open)()?;
        let mut write = || {
            files::check_writable(&path)?;
            let mut baseline = if path.exists() { Baseline::read(&path)? } else { Baseline::default() };
            let cases =
                corpus.iter().filter(|case| !case.scale).map(|case| runner.run(case).report).collect();
            let report = Report::new(&runner.judge, corpus, cases, false);
            anyhow::ensure!(
                report.summary.pass + report.summary.fail > 0,
                "nothing was judged, so no baseline is written"
            );
            let news = baseline.update(&report, corpus);
            files::replace(&path, &baseline.to_text()?)?;
            news.iter().for_each(|line| eprintln!("{}", show::inert(line)));
            anyhow::Ok(())
        };
        Ok(write().map_err(|error| format!("{error:#}"))?)
    }
}
