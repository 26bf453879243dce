//! The end of a run: its files, its summary and its exit status.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use logitmus_fixtures::Case;
use logitmus_protocol::spelling;
use logitmus_suite::report::{CaseReport, Report, Verdict};
use logitmus_suite::{files, show};

use super::Gate;
use crate::cli::reports::Format;
use crate::reports::causes::counted;
use crate::reports::ending;
use crate::status::FAULT;
use crate::{builtin, interrupt};

const MOST_HINTS: usize = 10;

impl Gate<'_> {
    /// Writes the reports and the summary of a run of `planned` cases, and gives its status.
    pub(crate) fn close(
        self,
        mut report: Report,
        corpus: &[Case],
        planned: usize,
        seconds: Option<f64>,
    ) -> anyhow::Result<ExitCode> {
        let mut out = io::stdout();
        report.objections = self.objections(&report, corpus);
        let bugs = self.in_force().into_iter().flat_map(|baseline| baseline.bugs.clone());
        (report.bugs, report.other_bugs) =
            bugs.partition(|(id, _)| report.cases.iter().any(|case| case.bugs.contains(id)));
        let objections: String =
            report.objections.iter().map(|objection| format!("\n{objection}\n")).collect();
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
            if report.shard.is_some() { "this shard has no cases" } else { "the run has no cases" }
        } else {
            "the engine supports none of these cases"
        };
        if !has_judged && !is_left_to_merge {
            let why = if has_errors { "the engine gave only errors" } else { why_nothing };
            report.objections.push(format!("NOTHING JUDGED\n  {why}"));
        }

        for (path, format) in self.options.report.iter().zip(&self.formats) {
            files::replace(path, &format.render(&report, corpus)?)?;
        }
        // Only now, so that a closed output cannot cost the reports.
        let ending = ending::text(&report, self.options.show_untested, seconds);
        write!(out, "{}\n{ending}", show::inert(&objections))?;
        builtin::require_nothing_lacked()?;
        if report.interrupted {
            let progress = format!("after {} of {planned} cases", report.cases.len());
            ensure!(!interrupt::happened(), "interrupted {progress}");
            if let Some(why) = &self.ended {
                anyhow::bail!("stopped {progress}: {why}");
            }
            writeln!(out, "Stopped by --fail-fast {progress}.")?;
            return Ok(ExitCode::from(FAULT));
        }
        ensure!(has_judged || has_errors || is_left_to_merge, "nothing was judged: {why_nothing}");
        if is_left_to_merge {
            writeln!(out, "This shard judged nothing. `logitmus merge` says whether the run did.")?;
        }
        if held_count > 0 {
            let held = counted(held_count, "new case");
            writeln!(out, "Held back {held}, with {held_faults} failing. --write-baseline takes them in.")?;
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
        let conditions =
            self.in_force().map(|it| it.changed_conditions(&report.greeting, &report.judged_under));
        stale
            .enumerate()
            .map(|(earlier, id)| {
                // Many are no slip of the pen, and each hint looks at every case.
                let ids = corpus.iter().map(|case| case.id.as_str()).filter(|_| earlier < MOST_HINTS);
                let hint = spelling::hint(id, ids);
                format!("STALE ENTRY {id}\n  the baseline names it, but there is no such case{hint}")
            })
            .chain(conditions.unwrap_or_default())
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
            + baseline.stale_ids(corpus).len()
            + baseline.changed_conditions(&report.greeting, &report.judged_under).len();
        if self.options.write_baseline {
            ensure!(
                !report.cases.iter().any(CaseReport::never_reached_the_engine),
                "the engine was lost, so no baseline is written"
            );
            if report.summary.pass + report.summary.fail == 0 {
                return Ok(writeln!(out, "The engine gave only errors, so no baseline is written.")?);
            }
            let news = baseline.update(report, corpus);
            files::replace(path, &baseline.to_text()?)?;
            news.iter().try_for_each(|line| writeln!(out, "{}", show::inert(line)))?;
            let advice =
                if report.summary.fail > 0 { " Read it, and give each failure its bug." } else { "" };
            writeln!(out, "Wrote {name}.{advice}")?;
        } else if differences > 0 {
            let differences = counted(differences, "difference");
            writeln!(out, "{differences} from {name}. If that is intended, add --write-baseline.")?;
        } else if faults == 0 {
            writeln!(out, "All is as {name} says.")?;
        }
        Ok(())
    }
}
