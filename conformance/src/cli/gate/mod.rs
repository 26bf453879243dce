//! Weighs verdicts against a baseline, for a run and for merged shards alike.

mod close;

use std::path::PathBuf;

use anyhow::{bail, ensure};
use logitmus_protocol::Rule;
use logitmus_suite::baseline::Baseline;
use logitmus_suite::report::{CaseReport, Standing};
use logitmus_suite::{files, messages};
use wildmatch::WildMatch;

use super::reports::Format;

#[derive(clap::Args)]
#[group(id = "gate")]
pub(crate) struct Options {
    /// A file of known failures and skipped cases; the run passes only if it matches the file
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Write this run's results to the --baseline file, keeping the bugs that it describes
    #[arg(long, requires = "baseline")]
    write_baseline: bool,
    /// Show cases that are newer than the baseline, but do not let them fail the run
    #[arg(long, requires = "baseline", conflicts_with = "write_baseline")]
    hold_back_new: bool,
    /// Fail unless some case tests this rule, or each that a glob such as 'beam.*' matches; may be repeated
    #[arg(long, value_name = "RULE")]
    require: Vec<String>,
    /// Write a report, as .json, .xml (JUnit), .html or .md; may be repeated
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
    /// List each reason for which cases were skipped, and each rule that was left untested
    #[arg(long)]
    show_untested: bool,
}

pub(crate) struct Gate<'a> {
    options: &'a Options,
    baseline: Option<Baseline>,
    required: Vec<Rule>,
    formats: Vec<Format>,
    engine_is_lost: bool,
    /// Why a server could be asked no more.
    pub ended: Option<String>,
}

impl Options {
    /// Reads the baseline, and finds out now whether the results can be written.
    pub(crate) fn open(&self, is_shard: bool) -> anyhow::Result<Gate<'_>> {
        ensure!(
            !is_shard || (self.require.is_empty() && !self.write_baseline),
            "--require and --write-baseline need the whole run, not a shard; give them to `logitmus merge`"
        );
        let mut required = Vec::new();
        for glob in &self.require {
            let pattern = WildMatch::new(glob);
            let matching =
                Vec::from_iter(Rule::ALL.iter().copied().filter(|rule| pattern.matches(rule.id())));
            ensure!(!matching.is_empty(), "no rule matches {glob:?}; `logitmus list --rules` shows the ids");
            required.extend(matching);
        }
        required.sort();
        required.dedup();
        let formats = self.report.iter().map(|path| Format::to_write(path)).collect::<Result<_, _>>()?;
        Ok(Gate {
            options: self,
            baseline: self.read_baseline()?,
            required,
            formats,
            engine_is_lost: false,
            ended: None,
        })
    }

    fn read_baseline(&self) -> anyhow::Result<Option<Baseline>> {
        let Some(path) = &self.baseline else { return Ok(None) };
        if self.write_baseline {
            files::check_writable(path)?;
        }
        let baseline = match (path.exists(), self.write_baseline) {
            (true, _) => Baseline::read(path)?,
            (false, true) => Baseline::default(),
            (false, false) => {
                bail!("there is no baseline at {}; --write-baseline writes one", path.display())
            }
        };
        ensure!(
            !self.hold_back_new || baseline.lists_passing_cases(),
            "{} has no [passing] table to tell which cases are new; --write-baseline adds it",
            path.display()
        );
        Ok(Some(baseline))
    }
}

impl Gate<'_> {
    pub(crate) fn writes_reports(&self) -> bool {
        !self.formats.is_empty()
    }

    /// The baseline, unless it is about to be replaced.
    fn in_force(&self) -> Option<&Baseline> {
        self.baseline.as_ref().filter(|_| !self.options.write_baseline)
    }

    fn holds_back(&self, case: &CaseReport) -> bool {
        let is_new = self.in_force().is_some_and(|baseline| !baseline.knows(case));
        self.options.hold_back_new && is_new && !case.never_reached_the_engine()
    }

    /// Notes in a case what the baseline makes of it, and gives what a person should be told.
    pub(crate) fn weigh(&mut self, case: &mut CaseReport, repeat: &str) -> Option<String> {
        let (standing, text) = match self.in_force().map(|baseline| (baseline, baseline.compare(case))) {
            None => (None, case.is_fault().then(|| messages::failure(case, repeat))),
            Some((baseline, None)) => {
                (case.is_fault().then(|| Standing::Known(baseline.excuse(&case.id))), None)
            }
            Some((_, Some(difference))) if self.holds_back(case) => {
                let failure =
                    || format!("HELD BACK, newer than the baseline\n{}", messages::failure(case, repeat));
                let how = if case.is_fault() { difference.to_string() } else { "not fully tested".into() };
                (Some(Standing::HeldBack(how)), case.is_fault().then(failure))
            }
            Some((_, Some(difference))) => (
                Some(Standing::Differs(difference.to_string())),
                Some(messages::difference(case, &difference, repeat)),
            ),
        };
        let known = self.in_force().filter(|_| matches!(standing, Some(Standing::Known(_))));
        case.bugs = known.map(|baseline| baseline.bugs_of(&case.id).to_vec()).unwrap_or_default();
        case.baseline = standing;
        // Once the engine is gone for good, every later case would say the same.
        let is_news = !case.never_reached_the_engine() || !std::mem::replace(&mut self.engine_is_lost, true);
        text.filter(|_| is_news)
    }
}
