//! `logitmus run`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use logitmus_fixtures::Case;

use super::FAULT;
use super::engine::Opened;
use super::selection::Selection;
use crate::baseline::Baseline;
use crate::report::Report;
use crate::runner::Outcome;
use crate::{files, interrupt, messages, show};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// Pass exactly if the engine's failures and gaps are those in this file
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write the file that --baseline names, keeping its reasons
    #[arg(long, requires = "baseline")]
    write_baseline: bool,
    /// Write a report, as .json
    #[arg(long, value_name = "FILE")]
    report: Vec<PathBuf>,
}

/// `open` is given the corpus and the selected cases.
pub fn run(
    arguments: &Arguments,
    open: impl FnOnce(&[Case], &[&Case]) -> anyhow::Result<Opened>,
) -> anyhow::Result<ExitCode> {
    let corpus = arguments.selection.corpus.load()?;
    let cases = arguments.selection.of(&corpus)?;
    let mut baseline = arguments.open_files()?;
    interrupt::catch()?;
    let mut opened = open(&corpus, &cases)?;

    let (mut out, started) = (io::stdout(), Instant::now());
    let (engine, profile) = (&opened.runner.judge.greeting.engine, &opened.runner.judge.profile.name);
    let heading = format!(
        "Judging {} {} under the profile {profile}: {} cases",
        engine.name,
        engine.version,
        cases.len()
    );
    writeln!(out, "{}", show::inert(&heading))?;
    opened.note.iter().try_for_each(|note| writeln!(out, "{note}"))?;

    let gate = baseline.as_ref().filter(|_| !arguments.write_baseline);
    let (outcomes, mut faults) = arguments.run_cases(&mut opened, &cases, gate)?;
    for id in gate.iter().flat_map(|baseline| baseline.stale_ids(&corpus)) {
        writeln!(
            out,
            "\nSTALE ENTRY {}\n  the baseline names it, but there is no such case",
            show::inert(id)
        )?;
        faults += 1;
    }

    let reports = outcomes.iter().map(|outcome| outcome.report.clone()).collect();
    let report = Report::new(&opened.runner.judge, &corpus, reports, interrupt::happened());
    for path in &arguments.report {
        files::replace(path, &(serde_json::to_string_pretty(&report)? + "\n"))?;
    }
    write!(out, "\n{}", messages::summary(&report, started.elapsed().as_secs_f64()))?;
    ensure!(!report.interrupted, "interrupted after {} of {} cases", outcomes.len(), cases.len());
    if report.summary.pass + report.summary.fail + report.summary.error == 0 {
        bail!("nothing was judged: the engine supports none of these cases");
    }

    match (&mut baseline, &arguments.baseline) {
        (Some(baseline), Some(path)) if arguments.write_baseline => {
            ensure!(
                !outcomes.iter().any(Outcome::never_reached_the_engine),
                "the engine was lost, so no baseline is written"
            );
            baseline.update(&report.greeting, &corpus, &outcomes);
            files::replace(path, &baseline.to_text()?)?;
            writeln!(out, "Wrote {}. Read it, and give each failure its reason.", path.display())?;
            faults = 0;
        }
        (_, Some(path)) if faults == 0 => writeln!(out, "All is as {} says.", path.display())?,
        (_, Some(path)) => writeln!(
            out,
            "{faults} differences from {}. If they are intended, add --write-baseline.",
            path.display()
        )?,
        _ => {}
    }
    // Errors alone judge nothing either, whatever a baseline says of them.
    let is_success = faults == 0 && report.summary.pass + report.summary.fail > 0;
    Ok(if is_success { ExitCode::SUCCESS } else { ExitCode::from(FAULT) })
}

impl Arguments {
    /// Reads the baseline, and finds out now whether the results can be written.
    fn open_files(&self) -> anyhow::Result<Option<Baseline>> {
        for path in &self.report {
            ensure!(
                path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")),
                "{}: a report's name must end in .json",
                path.display()
            );
            files::check_writable(path)?;
        }
        let Some(path) = &self.baseline else { return Ok(None) };
        if self.write_baseline {
            files::check_writable(path)?;
        }
        match (path.exists(), self.write_baseline) {
            (true, _) => Baseline::read(path).map(Some),
            (false, true) => Ok(Some(Baseline::default())),
            (false, false) => {
                bail!("there is no baseline at {}; --write-baseline writes one", path.display())
            }
        }
    }

    /// Prints each fault as it is found, and counts them.
    fn run_cases(
        &self,
        opened: &mut Opened,
        cases: &[&Case],
        gate: Option<&Baseline>,
    ) -> anyhow::Result<(Vec<Outcome>, usize)> {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").context("the progress bar")?;
        let progress = ProgressBar::new(cases.len() as u64).with_style(style);
        let (mut outcomes, mut faults) = (Vec::<Outcome>::new(), 0);
        for case in cases {
            progress.set_message(case.id.clone());
            let outcome = opened.runner.run(case);
            if interrupt::happened() {
                break;
            }
            let (report, repeat) = (&outcome.report, self.repeat_command(case, opened));
            let fault = match gate {
                Some(baseline) => {
                    baseline.compare(&outcome).map(|it| messages::difference(report, &it, &repeat))
                }
                None => report.is_fault().then(|| messages::failure(report, &repeat)),
            };
            faults += usize::from(fault.is_some());
            // Once the engine is gone for good, every later case would say the same.
            let is_still_gone = outcome.never_reached_the_engine()
                && outcomes.last().is_some_and(Outcome::never_reached_the_engine);
            if let Some(text) = fault.filter(|_| !is_still_gone) {
                progress.suspend(|| write!(io::stdout(), "\n{text}"))?;
            }
            outcomes.push(outcome);
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok((outcomes, faults))
    }

    fn repeat_command(&self, case: &Case, opened: &Opened) -> String {
        let folder = self.selection.corpus.fixtures.as_ref().map(|folder| folder.to_string_lossy());
        let words = ["logitmus", opened.verb, "--filter", &case.id]
            .into_iter()
            .chain(case.scale.then_some("--scale"))
            .chain(folder.iter().flat_map(|folder| ["--fixtures", folder.as_ref()]))
            .chain(opened.words.iter().map(String::as_str));
        // Quoting fails only on a NUL, which no argument holds.
        shlex::try_join(words).unwrap_or_default()
    }
}
