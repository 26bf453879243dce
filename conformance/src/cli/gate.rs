//! What turns verdicts into an exit status and into files, for a run and for merged shards alike.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use logitmus_fixtures::{Case, Rule, spelling};
use wildmatch::WildMatch;

use super::FAULT;
use super::reports::Format;
use crate::baseline::Baseline;
use crate::report::{CaseReport, Report, Standing, Verdict};
use crate::{files, interrupt, messages, show};

const MOST_HINTS: usize = 10;

#[derive(clap::Args)]
#[group(id = "gate")]
pub struct Options {
    /// Pass exactly if the engine's failures and gaps are those in this file
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Write the file that --baseline names, keeping its reasons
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
    report: Vec<PathBuf>,
}

pub struct Gate<'a> {
    options: &'a Options,
    baseline: Option<Baseline>,
    required: Vec<Rule>,
    formats: Vec<Format>,
    engine_is_lost: bool,
}

impl Options {
    /// Reads the baseline, and finds out now whether the results can be written.
    pub fn open(&self, is_shard: bool) -> anyhow::Result<Gate<'_>> {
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
        Ok(Gate { options: self, baseline: self.read_baseline()?, required, formats, engine_is_lost: false })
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
    pub fn writes_reports(&self) -> bool {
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
    pub fn weigh(&mut self, case: &mut CaseReport, repeat: &str) -> Option<String> {
        let (standing, text) = match self.in_force().map(|baseline| (baseline, baseline.compare(case))) {
            None => (None, case.is_fault().then(|| messages::failure(case, repeat))),
            Some((baseline, None)) => {
                (baseline.reason(&case.id).map(|why| Standing::Known(why.into())), None)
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
        case.baseline = standing;
        // Once the engine is gone for good, every later case would say the same.
        let is_news = !case.never_reached_the_engine() || !std::mem::replace(&mut self.engine_is_lost, true);
        text.filter(|_| is_news)
    }

    /// Writes the reports and the summary of a run of `planned` cases, and gives its status.
    pub fn close(
        self,
        mut report: Report,
        corpus: &[Case],
        planned: usize,
        seconds: Option<f64>,
    ) -> anyhow::Result<ExitCode> {
        let mut out = io::stdout();
        report.objections = self.objections(&report, corpus);
        for objection in &report.objections {
            writeln!(out, "\n{}", show::inert(objection))?;
        }
        let mut faults = report.objections.len();
        if !self.options.write_baseline {
            faults += report.cases.iter().filter(|case| case.fails_the_run()).count();
        }

        let (held, gated): (Vec<_>, Vec<_>) = report.cases.iter().partition(|case| self.holds_back(case));
        let has = |verdict| gated.iter().any(|case| case.verdict == verdict);
        let (has_judged, has_errors) = (has(Verdict::Pass) || has(Verdict::Fail), has(Verdict::Error));
        let (held_count, held_faults) = (held.len(), held.iter().filter(|case| case.is_fault()).count());
        // An engine may support none of one shard's cases. Only `merge` can tell if that is so of them all.
        let is_left_to_merge = !has_judged && report.shard.is_some() && self.formats.contains(&Format::Json);
        let why_nothing = if held_count > 0 {
            "every case that the engine supports is newer than the baseline"
        } else if planned == 0 {
            "this shard has no cases"
        } else {
            "the engine supports none of these cases"
        };
        if !has_judged && !is_left_to_merge {
            let why = if has_errors { "the engine gave only errors" } else { why_nothing };
            report.objections.push(format!("NOTHING JUDGED\n  {why}"));
        }

        for (path, format) in self.options.report.iter().zip(&self.formats) {
            files::replace(path, &format.render(&report)?)?;
        }
        write!(out, "\n{}", messages::summary(&report, seconds))?;
        crate::builtin::require_nothing_lacked()?;
        if report.interrupted {
            let progress = format!("after {} of {planned} cases", report.cases.len());
            ensure!(!interrupt::happened(), "interrupted {progress}");
            writeln!(out, "Stopped by --fail-fast {progress}.")?;
            return Ok(ExitCode::from(FAULT));
        }
        ensure!(has_judged || has_errors || is_left_to_merge, "nothing was judged: {why_nothing}");
        if is_left_to_merge {
            writeln!(out, "This shard judged nothing. `logitmus merge` says whether the run did.")?;
        }
        if held_count > 0 {
            writeln!(
                out,
                "Held back {held_count} new cases, of which {held_faults} fail. --write-baseline takes them in."
            )?;
        }
        self.conclude_baseline(&report, corpus, faults)?;
        // Errors alone judge nothing either, whatever a baseline says of them.
        let is_success = faults == 0 && (has_judged || is_left_to_merge);
        Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::from(FAULT) })
    }

    fn objections(&self, report: &Report, corpus: &[Case]) -> Vec<String> {
        let stale = self.in_force().into_iter().flat_map(|baseline| baseline.stale_ids(corpus));
        // A run that was cut short may not have come to a rule's cases.
        let required = self.required.iter().filter(|_| !report.interrupted);
        let untested = required.filter(|rule| !report.cases.iter().any(|case| case.tests(rule.id())));
        stale
            .enumerate()
            .map(|(earlier, id)| {
                // Many are no slip of the pen, and each hint looks at every case.
                let ids = corpus.iter().map(|case| case.id.as_str()).filter(|_| earlier < MOST_HINTS);
                let hint = spelling::hint(id, ids);
                format!("STALE ENTRY {id}\n  the baseline names it, but there is no such case{hint}")
            })
            .chain(
                untested.map(|rule| {
                    format!("REQUIRED BUT UNTESTED {rule}\n  {}", report.why_untested(rule.id()))
                }),
            )
            .collect()
    }

    fn conclude_baseline(self, report: &Report, corpus: &[Case], faults: usize) -> anyhow::Result<()> {
        let (Some(mut baseline), Some(path)) = (self.baseline, &self.options.baseline) else { return Ok(()) };
        let (mut out, name) = (io::stdout(), path.display());
        let differences = report.cases.iter().filter(|case| case.fails_the_run()).count()
            + baseline.stale_ids(corpus).len();
        if self.options.write_baseline {
            ensure!(
                !report.cases.iter().any(CaseReport::never_reached_the_engine),
                "the engine was lost, so no baseline is written"
            );
            baseline.update(report, corpus);
            files::replace(path, &baseline.to_text()?)?;
            writeln!(out, "Wrote {name}. Read it, and give each failure its reason.")?;
        } else if differences > 0 {
            writeln!(
                out,
                "{differences} differences from {name}. If they are intended, add --write-baseline."
            )?;
        } else if faults == 0 {
            writeln!(out, "All is as {name} says.")?;
        }
        Ok(())
    }
}
