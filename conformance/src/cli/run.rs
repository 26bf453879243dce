//! `logitmus run`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use logitmus_fixtures::Case;
use logitmus_http::ServerLink;
use logitmus_oracle::Oracle;
use logitmus_suite::link::{Breakdown, ErrorKind};
use logitmus_suite::report::{CaseReport, Report, Retry, RetryOutcome, Verdict};
use logitmus_suite::runner::{Outcome, Runner};
use logitmus_suite::{files, show};
use rayon::prelude::*;

use super::engine::Opened;
use super::gate::{self, Gate};
use super::held::{self, Held};
use super::published;
use super::retry::Retried;
use super::selection::Selection;
use super::server::curls;
use crate::child::{ChildBackend, LateFaults};
use crate::interrupt;
use crate::reports::causes::counted;

/// Few enough for an interrupt to be noticed soon.
const CASES_AT_ONCE: usize = 256;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    gate: gate::Options,
    /// Stop at the first case that fails the run
    #[arg(long, conflicts_with = "write_baseline")]
    fail_fast: bool,
    /// How many failures to try again, in a fresh process of COMMAND or on the same server [default: 8, or 0 with --write-baseline]
    #[arg(long, value_name = "N", default_value_t = 8, hide_default_value = true)]
    #[arg(default_value_if("write_baseline", "true", "0"))]
    retries: usize,
    /// The command that reports give for repeating a failure, such as 'logitmus run -- python adapter.py' [default: this one, unless it may hold a secret]
    #[arg(long, value_name = "TEXT", value_parser = published::stated)]
    report_command: Option<published::Stated>,
}

/// `sources` are the files that `open` reads. It is given the corpus and the selected cases.
pub(crate) fn run(
    arguments: &Arguments,
    sources: &[&Path],
    is_for_a_server: bool,
    open: impl FnOnce(&[Case], &[&Case]) -> anyhow::Result<Opened>,
) -> anyhow::Result<ExitCode> {
    let corpus = arguments.selection.load(is_for_a_server)?;
    let cases = arguments.selection.of(&corpus)?;
    let shard = arguments.selection.shard_of(&corpus)?;
    let mut gate = arguments.gate.open(shard.is_some())?;
    let sources =
        arguments.selection.source().into_iter().map(PathBuf::as_path).chain(sources.iter().copied());
    files::check_apart(&arguments.gate.report, sources.chain(arguments.gate.baseline.as_deref()))?;
    interrupt::catch()?;
    let mut opened = open(&corpus, &cases)?;

    let (mut out, started) = (io::stdout(), Instant::now());
    let (engine, profile) = (&opened.runner.judge.greeting.engine, &opened.runner.judge.profile.name);
    let part = shard.as_ref().map(|shard| format!(", shard {}/{}", shard.index, shard.count));
    let heading = format!(
        "Judging {} {} under the profile {profile}: {}{}",
        engine.name,
        engine.version,
        counted(cases.len(), "case"),
        part.unwrap_or_default()
    );
    writeln!(out, "{}", show::line(&heading))?;
    if let Some(setup) = &opened.runner.judge.greeting.setup {
        writeln!(out, "{}", show::line(&format!("What runs: {setup}")))?;
    }
    opened.note.iter().try_for_each(|note| writeln!(out, "{note}"))?;

    let reports = arguments.run_cases(&mut opened, &cases, &mut gate)?;
    if reports.iter().any(|report| report.is_fault() && report.fails_the_run()) && !interrupt::happened() {
        opened.server.iter().for_each(ServerLink::check_model_again);
    }
    gate.ended = opened.ended();
    let is_cut_short = interrupt::happened() || reports.len() < cases.len() || gate.ended.is_some();
    let filtered_out = Some(arguments.selection.filtered_out(&corpus)?).filter(|&count| count > 0);
    let command = arguments.published_command(&opened).unwrap_or_default();
    let report = Report {
        shard,
        filtered_out,
        command,
        ..Report::new(&opened.runner.judge, &corpus, reports, is_cut_short)
    };
    gate.close(report, &corpus, cases.len(), Some(started.elapsed().as_secs_f64()))
}

impl Arguments {
    fn published_command(&self, opened: &Opened) -> Option<Vec<String>> {
        let runs_the_engine = opened.verb == "run";
        let fixtures = self.selection.corpus.fixtures.iter();
        let mut words = vec!["logitmus".into(), opened.verb.into()];
        words.extend(fixtures.flat_map(|path| ["--fixtures".into(), path.to_string_lossy().into()]));
        words.extend(self.selection.words_for_schemas().into_iter().chain(opened.words.clone()));
        self.report_command
            .clone()
            .map(|stated| stated.0)
            .or_else(|| published::harmless(&words).filter(|_| runs_the_engine))
    }

    /// Prints each fault as it is found, or only its id if it may be retried. One that shows late replaces the
    /// verdict of its case.
    fn run_cases(
        &self,
        opened: &mut Opened,
        cases: &[&Case],
        gate: &mut Gate,
    ) -> anyhow::Result<Vec<CaseReport>> {
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}").context("the progress bar")?;
        let progress = ProgressBar::new(cases.len() as u64).with_style(style);
        let mut run = Run {
            arguments: self,
            opened,
            cases,
            gate,
            progress,
            reports: Vec::new(),
            held: Held::default(),
            resent: 0,
            ahead: Vec::new().into_iter(),
        };
        for number in 0..cases.len() {
            if !run.run_case(number) {
                break;
            }
            run.progress.inc(1);
        }
        run.enter_late_faults(run.opened.child.as_ref().map(ChildBackend::dismiss).unwrap_or_default());
        run.retry_held_failures();
        run.progress.finish_and_clear();
        Ok(run.reports)
    }
}

/// A run under way. A case's number is its place in `cases` and in `reports`.
struct Run<'a, 'g> {
    arguments: &'a Arguments,
    opened: &'a mut Opened,
    cases: &'a [&'a Case],
    gate: &'a mut Gate<'g>,
    progress: ProgressBar,
    reports: Vec<CaseReport>,
    held: Held,
    /// How many of a server's failures were sent again.
    resent: usize,
    /// The outcomes of the next cases, where they can be worked out together.
    ahead: std::vec::IntoIter<Outcome>,
}

impl Run<'_, '_> {
    /// Gives whether the run goes on.
    fn run_case(&mut self, number: usize) -> bool {
        let case = self.cases[number];
        self.progress.set_message(case.id.clone());
        if let Some(child) = &self.opened.child {
            child.turn_to(number);
            if child.is_fresh() {
                self.held.note_fresh_process();
            }
        }
        let outcome = self.outcome(number);
        // A server that denies a request, for its key or its rate, has not been asked the case.
        if interrupt::happened()
            || (self.opened.server.is_some() && outcome.report.never_reached_the_engine())
        {
            return false;
        }
        let (member, was_answered) = (outcome.member, outcome.reply.is_some() || !case.before.is_empty());
        let mut late_faults =
            self.opened.child.as_ref().map(ChildBackend::take_late_faults).unwrap_or_default();
        self.reports.push(match late_faults.remove(&number) {
            Some(message) => late_fault(case, message),
            None if self.gate.writes_reports() => outcome.in_full(case, &self.opened.runner.judge),
            None => outcome.report,
        });
        let has_late_fault = self.enter_late_faults(late_faults);

        let text = self.weigh(number);
        let text = if self.passes_on_a_second_try(number) { self.weigh(number) } else { text };
        let report = &self.reports[number];
        let is_worth_a_retry =
            report.is_fault() && report.fails_the_run() && !report.never_reached_the_engine();
        if is_worth_a_retry
            && self.arguments.retries > 0
            && self.opened.child.is_some()
            && self.held.hold(number, member.filter(|_| !case.before.is_empty()))
        {
            self.say(&format!("failed: {}\n", show::line(&case.id)));
        } else if let Some(text) = text {
            let commands = if report.is_fault() {
                curls(self.opened.server.as_ref(), case, member, report)
            } else {
                String::new()
            };
            self.say(&format!("\n{text}{commands}"));
        }
        if was_answered {
            self.held.note_sent(number);
        }
        self.opened.ended().is_none()
            && !(self.arguments.fail_fast && (has_late_fault || report.fails_the_run()))
    }

    fn outcome(&mut self, number: usize) -> Outcome {
        if self.opened.is_the_oracle && self.ahead.len() == 0 {
            let profile = &self.opened.runner.judge.profile;
            let runner = || {
                Runner::greet(Oracle::new(profile.clone()), Some(profile.clone()))
                    .expect("it has greeted before")
            };
            let next = self.cases[number..].par_iter().take(CASES_AT_ONCE).with_max_len(4);
            self.ahead =
                Vec::from_par_iter(next.map_init(runner, |runner, case| runner.run(case))).into_iter();
        }
        self.ahead.next().unwrap_or_else(|| self.opened.runner.run(self.cases[number]))
    }

    /// A server cannot be started afresh, so its failure is only sent again. If it passes, its report says so.
    fn passes_on_a_second_try(&mut self, number: usize) -> bool {
        let (case, report) = (self.cases[number], &mut self.reports[number]);
        let is_due = report.verdict == Verdict::Fail && report.fails_the_run() && case.crowd.is_empty();
        if !is_due || self.opened.server.is_none() || self.resent == self.arguments.retries {
            return false;
        }
        self.resent += 1;
        if self.opened.runner.run_without_narrowing(case).report.verdict != Verdict::Pass {
            return false;
        }
        let record =
            held::record(&self.arguments.selection, &self.cases[..number], case, RetryOutcome::PassesAlone);
        let message = "it passed when it was sent again, so state leaks or it fails at random; the command was not tried";
        report.retry = Some(Retry { message: message.into(), ..record });
        true
    }

    /// Gives whether one of them fails the run.
    fn enter_late_faults(&mut self, late_faults: LateFaults) -> bool {
        let mut fails_the_run = false;
        for (number, message) in late_faults {
            // An interrupted case has no report.
            let Some(report) = self.reports.get_mut(number) else { continue };
            *report = late_fault(self.cases[number], message);
            self.held.release(number);
            self.weigh(number).iter().for_each(|text| self.say(&format!("\n{text}")));
            fails_the_run |= self.reports[number].fails_the_run();
        }
        fails_the_run
    }

    fn retry_held_failures(&mut self) {
        let Some(child) = &self.opened.child.clone() else { return };
        self.progress.set_message("retrying failures in fresh processes");
        let engine = (&mut self.opened.runner, child);
        let retried = self.held.retry(engine, self.cases, &self.reports, self.arguments.retries);
        let is_skipped = |it: &Retried| matches!(it, Retried::After(_, RetryOutcome::NotRetried));
        let some_pass_alone = retried.values().any(|it| *it != Retried::FailsAlone && !is_skipped(it));
        for (&number, retried) in &retried {
            if let Retried::After(earlier, outcome) = retried
                && some_pass_alone
            {
                let earlier = Vec::from_iter(earlier.iter().map(|&number| self.cases[number]));
                let record = held::record(&self.arguments.selection, &earlier, self.cases[number], *outcome);
                self.reports[number].retry = Some(record);
            }
            if *retried == Retried::FailsAlone {
                let engine = (&mut self.opened.runner, child);
                self.reports[number].retry = self.held.retry_request(engine, number, self.cases[number]);
            }
            let note = if is_skipped(retried) && !some_pass_alone {
                "  not retried in a fresh process\n"
            } else {
                ""
            };
            self.weigh(number).iter().for_each(|text| self.say(&format!("\n{text}{note}")));
        }
        if let skipped @ 1.. = retried.values().filter(|it| is_skipped(it)).count() {
            let most = self.arguments.retries;
            self.say(&format!("\n{skipped} failures were not retried, as each says; --retries is {most}.\n"));
        }
    }

    /// What a person should be told about a case.
    fn weigh(&mut self, number: usize) -> Option<String> {
        let (report, fixtures) = (&mut self.reports[number], &self.arguments.selection.corpus.fixtures);
        let words = [self.arguments.selection.words_for_schemas(), self.opened.words.clone()].concat();
        let repeat = report.repeat_command(self.opened.verb, fixtures.as_deref(), &words);
        self.gate.weigh(report, &repeat)
    }

    /// Once nobody reads on, as behind `head`, the run ends and keeps what it has.
    fn say(&self, text: &str) {
        if self.progress.suspend(|| io::stdout().write_all(text.as_bytes())).is_err() {
            interrupt::raise();
        }
    }
}

fn late_fault(case: &Case, message: String) -> CaseReport {
    CaseReport::of_error(case, case.request().op(), Breakdown { kind: ErrorKind::Lost, message })
}
