//! `logitmus run`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use logitmus_fixtures::Case;
use logitmus_suite::link::{Breakdown, ErrorKind};
use logitmus_suite::report::{CaseReport, Report};
use logitmus_suite::{files, show};

use super::engine::Opened;
use super::gate::{self, Gate};
use super::selection::Selection;
use crate::child::ChildBackend;
use crate::interrupt;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    gate: gate::Options,
    /// Stop at the first case that fails the run
    #[arg(long, conflicts_with = "write_baseline")]
    fail_fast: bool,
}

/// `sources` are the files that `open` reads. It is given the corpus and the selected cases.
pub(crate) fn run(
    arguments: &Arguments,
    sources: &[&Path],
    open: impl FnOnce(&[Case], &[&Case]) -> anyhow::Result<Opened>,
) -> anyhow::Result<ExitCode> {
    let corpus = arguments.selection.corpus.load()?;
    let cases = arguments.selection.of(&corpus)?;
    let shard = arguments.selection.shard_of(&corpus)?;
    let mut gate = arguments.gate.open(shard.is_some())?;
    let sources =
        arguments.selection.corpus.fixtures.iter().map(PathBuf::as_path).chain(sources.iter().copied());
    files::check_apart(&arguments.gate.report, sources.chain(arguments.gate.baseline.as_deref()))?;
    interrupt::catch()?;
    let mut opened = open(&corpus, &cases)?;

    let (mut out, started) = (io::stdout(), Instant::now());
    let (engine, profile) = (&opened.runner.judge.greeting.engine, &opened.runner.judge.profile.name);
    let part = shard.as_ref().map(|shard| format!(", shard {}/{}", shard.index, shard.count));
    let heading = format!(
        "Judging {} {} under the profile {profile}: {} cases{}",
        engine.name,
        engine.version,
        cases.len(),
        part.unwrap_or_default()
    );
    writeln!(out, "{}", show::inert(&heading))?;
    opened.note.iter().try_for_each(|note| writeln!(out, "{note}"))?;

    let reports = arguments.run_cases(&mut opened, &cases, &mut gate)?;
    let is_cut_short = interrupt::happened() || reports.len() < cases.len();
    let report = Report { shard, ..Report::new(&opened.runner.judge, &corpus, reports, is_cut_short) };
    gate.close(report, &corpus, cases.len(), Some(started.elapsed().as_secs_f64()))
}

impl Arguments {
    /// Prints each fault as it is found. One that shows late replaces the verdict of its case.
    fn run_cases(
        &self,
        opened: &mut Opened,
        cases: &[&Case],
        gate: &mut Gate,
    ) -> anyhow::Result<Vec<CaseReport>> {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").context("the progress bar")?;
        let progress = ProgressBar::new(cases.len() as u64).with_style(style);
        let (mut reports, writes_reports) = (Vec::new(), gate.writes_reports());
        let mut enter = |opened: &Opened, reports: &mut Vec<_>, number: usize, mut report: CaseReport| {
            let repeat =
                report.repeat_command(opened.verb, self.selection.corpus.fixtures.as_deref(), &opened.words);
            // Once nobody reads on, as behind `head`, the run ends and keeps what it has.
            if let Some(text) = gate.weigh(&mut report, &repeat)
                && progress.suspend(|| write!(io::stdout(), "\n{text}")).is_err()
            {
                interrupt::raise();
            }
            let is_last = self.fail_fast && report.fails_the_run();
            match reports.get_mut(number) {
                Some(earlier) => *earlier = report,
                None => reports.push(report),
            }
            is_last
        };
        let late = |(number, message): (usize, String)| {
            let case: &Case = cases[number];
            (
                number,
                CaseReport::of_error(case, case.request().op(), Breakdown { kind: ErrorKind::Lost, message }),
            )
        };
        for (number, case) in cases.iter().enumerate() {
            progress.set_message(case.id.clone());
            opened.child.iter().for_each(|child| child.turn_to(number));
            let outcome = opened.runner.run(case);
            if interrupt::happened() {
                break;
            }
            let report = match writes_reports {
                true => outcome.in_full(case, &opened.runner.judge),
                false => outcome.report,
            };
            let mut news = BTreeMap::from([(number, report)]);
            news.extend(opened.child.iter().flat_map(ChildBackend::take_late_faults).map(late));
            let mut is_last = false;
            for (number, report) in news {
                is_last |= enter(opened, &mut reports, number, report);
            }
            if is_last {
                break;
            }
            progress.inc(1);
        }
        for (number, report) in opened.child.iter().flat_map(ChildBackend::dismiss).map(late) {
            enter(opened, &mut reports, number, report);
        }
        progress.finish_and_clear();
        Ok(reports)
    }
}
