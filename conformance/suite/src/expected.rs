//! What a case comes to as one test of a harness, such as `cargo test` or pytest.

use std::path::Path;

use logitmus_fixtures::Case;
use logitmus_protocol::Request;

use crate::baseline::Baseline;
use crate::report::{Report, Verdict};
use crate::runner::Runner;
use crate::{files, messages, show};

pub enum Expected {
    NoFailure,
    DeclinesOnly(Declines),
    Baseline(Box<Baseline>),
}

/// All that a built-in backend may answer `unsupported`.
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

    pub(crate) fn covers(&self, case: &Case) -> bool {
        self.reason_for(case).is_some()
            || case.sequence().iter().chain([case]).any(|it| (self.requests)(&it.request()))
    }
}

/// The harness's own commands, which end the text of a failure.
pub struct Commands<'a> {
    pub repeat: &'a str,
    pub write_baseline: &'a str,
}

/// Each but the first has its reason.
pub enum TestResult {
    Passed,
    Unsupported(String),
    KnownFailure(String),
    Failed(String),
}

impl Expected {
    pub fn weigh(&self, case: &Case, runner: &mut Runner, commands: &Commands) -> TestResult {
        let (report, repeat) = (&runner.run(case).report, commands.repeat);
        let why = show::line(report.message.as_deref().unwrap_or_default());
        if let Self::Baseline(baseline) = self {
            // In every test, so that no filter leaves the conditions unchecked.
            let conditions = baseline.changed_conditions(&runner.judge.greeting, &runner.judge.profile);
            let mut text = String::from_iter(conditions.iter().map(|change| show::inert(change) + "\n"));
            text.extend(baseline.compare(report).map(|it| messages::difference(report, &it, repeat)));
            if !text.is_empty() {
                return TestResult::Failed(format!(
                    "{text}  if that is intended: {}",
                    commands.write_baseline
                ));
            }
        }
        if let Self::DeclinesOnly(declines) = self
            && let Some(reason) = declines.reason_for(case)
            && !(report.verdict == Verdict::Unsupported && why.contains(reason))
        {
            let verdict = report.verdict;
            return TestResult::Failed(format!(
                "it is listed as {reason}, but its verdict is {verdict:?}: {why}"
            ));
        }
        match (report.verdict, self) {
            (Verdict::Pass, _) => TestResult::Passed,
            (Verdict::Unsupported, Self::DeclinesOnly(declines)) if !declines.covers(case) => {
                TestResult::Failed(format!("unexpectedly unsupported: {why}"))
            }
            (Verdict::Unsupported, _) => TestResult::Unsupported(why),
            (Verdict::Fail | Verdict::Error, Self::Baseline(baseline)) => {
                TestResult::KnownFailure(format!("known failure: {}", baseline.excuse(&case.id)))
            }
            (Verdict::Fail | Verdict::Error, _) => TestResult::Failed(messages::failure(report, repeat)),
        }
    }
}

/// The failure of a baseline that names cases which `corpus` lacks.
pub fn stale_entries(baseline: &Baseline, path: &Path, corpus: &[Case]) -> Option<String> {
    let stale = Vec::from_iter(baseline.stale_ids(corpus)).join(", ");
    (!stale.is_empty()).then(|| format!("{} names cases that do not exist: {stale}", path.display()))
}

/// Runs the selected cases into the baseline, and gives what its author should look at.
///
/// `go_on` is asked after each case. Its error ends the run, and nothing is written.
pub fn write_baseline(
    path: &Path,
    runner: &mut Runner,
    corpus: &[Case],
    is_selected: impl Fn(&Case) -> bool,
    go_on: impl Fn() -> anyhow::Result<()>,
) -> anyhow::Result<Vec<String>> {
    files::check_writable(path)?;
    let mut baseline = if path.exists() { Baseline::read(path)? } else { Baseline::default() };
    let mut cases = Vec::new();
    for case in corpus.iter().filter(|case| is_selected(case)) {
        cases.push(runner.run(case).report);
        go_on()?;
    }
    let report = Report::new(&runner.judge, corpus, cases, false);
    anyhow::ensure!(
        report.summary.pass + report.summary.fail > 0,
        "nothing was judged, so no baseline is written"
    );
    let news = baseline.update(&report, corpus);
    files::replace(path, &baseline.to_text()?)?;
    Ok(news.iter().map(|line| show::inert(line)).collect())
}
