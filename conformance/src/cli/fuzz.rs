//! `logitmus fuzz`.

use std::fmt::Write as _;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use indicatif::{ProgressBar, ProgressStyle};
use logitmus_http::ServerLink;
use logitmus_protocol::{Greeting, Request, Rule};
use logitmus_suite::{messages, show};

use super::engine::{Engine, seconds};
use super::known_bugs::KnownBugs;
use super::server::curls;
use crate::child::ChildBackend;
use crate::fuzz::{Campaign, Store, Tally};
use crate::interrupt;
use crate::reports::causes::counted;
use crate::status::FAULT;

const DEFAULT_TIME: Duration = Duration::from_secs(60);
/// How long the shrinking of the last failure may go on once the time is up.
const GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The random seed of the requests [default: a new one, which is printed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How long to go on, after the handshake [default: 60, unless --cases is given]
    #[arg(long, value_name = "S", value_parser = seconds)]
    seconds: Option<Duration>,
    /// How many requests to draw
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,
    /// Draw only requests of this operation; may be repeated [default: all that the engine offers]
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Request::OPS))]
    op: Vec<String>,
    /// Where to write the failures, as files of cases
    #[arg(long, value_name = "DIR", default_value = "fuzz-failures")]
    out: PathBuf,
    #[command(flatten)]
    known_bugs: KnownBugs,
    #[command(flatten)]
    engine: Engine,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    Store::check_writable(&arguments.out)?;
    let known = arguments.known_bugs.read(arguments.engine.is_a_server())?;
    interrupt::catch()?;
    let mut opened = arguments.engine.open_for(&[])?;
    let (greeting, profile) = (&opened.runner.judge.greeting, &opened.runner.judge.profile.name);
    let ops = arguments.ops(greeting)?;
    let known = known.map(|files| files.for_engine(&opened.runner.judge)).transpose()?;
    let engine = show::line(&format!("{} {}", greeting.engine.name, greeting.engine.version));
    let seed = arguments.seed.unwrap_or_else(|| u64::from(RandomState::new().hash_one(0) as u32));
    let mut out = io::stdout();
    writeln!(
        out,
        "{}",
        show::line(&format!("Fuzzing {engine} under the profile {profile}, with seed {seed}"))
    )?;
    opened.note.iter().try_for_each(|note| writeln!(out, "{note}"))?;

    let (store, server) = (Store::new(&arguments.out, engine), opened.server.as_ref());
    let mut campaign = Campaign::new(&mut opened.runner, seed, &ops, store, server.is_some());
    campaign.known = known;
    let started = Instant::now();
    let drawn = arguments.drive(&mut campaign)?;

    for kept in campaign.store.kept.values() {
        let report = &kept.failure.outcome.report;
        let repeat = report.repeat_command(opened.verb, Some(&kept.file), &opened.words);
        write!(out, "\n{}", messages::failure(report, &repeat))?;
        let case = kept.failure.trial.case(String::new(), String::new(), Rule::RequestValidIsAnswered);
        write!(out, "{}", curls(server, &case, None, report))?;
        kept.caveat.iter().try_for_each(|caveat| writeln!(out, "  note: {caveat}"))?;
    }
    write!(out, "\n{}", show::inert(&summary(&campaign, started.elapsed())))?;
    if let Some(known) = &campaign.known {
        write!(
            out,
            "{}",
            show::inert(&arguments.known_bugs.summary(known, !campaign.store.kept.is_empty()))
        )?;
    }
    let folder = arguments.out.to_string_lossy();
    let command = |words: Vec<&str>| {
        let words = ["logitmus"].into_iter().chain(words).chain(opened.words.iter().map(String::as_str));
        show::inert(&shlex::try_join(words).unwrap_or_default())
    };
    if !campaign.store.kept.is_empty() {
        writeln!(out, "replay them all: {}", command(vec![opened.verb, "--fixtures", &folder]))?;
    }
    let (seed, cases) = (seed.to_string(), drawn.max(1).to_string());
    let ops = arguments.op.iter().flat_map(|op| ["--op", op]);
    let words = ["fuzz", "--seed", &seed, "--cases", &cases, "--out", &folder].into_iter().chain(ops);
    let known_bugs = arguments.known_bugs.words();
    let words = words.chain(known_bugs.iter().map(String::as_str));
    writeln!(out, "repeat this run: {}", command(words.collect()))?;

    ensure!(!interrupt::happened(), "interrupted after {drawn} requests");
    if let Some(why) = server.and_then(ServerLink::ended) {
        anyhow::bail!("stopped after {drawn} requests: {why}");
    }
    let late_faults = opened.child.as_ref().map(ChildBackend::dismiss).unwrap_or_default();
    late_faults.values().try_for_each(|fault| writeln!(out, "{}", show::inert(fault)))?;
    if !campaign.store.kept.is_empty() || campaign.lost.is_some() || !late_faults.is_empty() {
        return Ok(ExitCode::from(FAULT));
    }
    let has_judged = campaign.tallies.values().any(|tally| tally.judged > 0);
    ensure!(has_judged, "nothing was judged: every request was unsupported, or near a tie");
    Ok(ExitCode::SUCCESS)
}

impl Arguments {
    fn ops(&self, greeting: &Greeting) -> anyhow::Result<Vec<&'static str>> {
        if self.engine.is_a_server() {
            ensure!(self.op.iter().all(|op| op == "generate"), "a server is fuzzed only with generate");
            return Ok(vec!["generate"]);
        }
        for op in &self.op {
            ensure!(greeting.ops.contains(op), "the backend does not drive {op}");
        }
        let wanted = if self.op.is_empty() { &greeting.ops } else { &self.op };
        let ops = Vec::from_iter(Request::OPS.iter().copied().filter(|op| wanted.iter().any(|it| it == op)));
        ensure!(
            !ops.is_empty(),
            "nothing was judged: the engine offers no operation that this logitmus knows"
        );
        Ok(ops)
    }

    /// Names each failure as it is kept, and gives the number of requests that were drawn.
    fn drive(&self, campaign: &mut Campaign) -> anyhow::Result<u64> {
        let (started, time) = (Instant::now(), self.seconds.or(self.cases.is_none().then_some(DEFAULT_TIME)));
        let is_over = |grace| {
            interrupt::happened() || time.is_some_and(|time| started.elapsed().saturating_sub(grace) >= time)
        };
        let style = ProgressStyle::with_template("{spinner} {pos} requests, {elapsed}")
            .context("the progress bar")?;
        let (progress, mut drawn) = (ProgressBar::no_length().with_style(style), 0);
        while Some(drawn) != self.cases && !is_over(Duration::ZERO) && campaign.lost.is_none() {
            drawn += 1;
            if let Some(kept) = campaign.step(&|| is_over(GRACE))? {
                let (seconds, file) = (started.elapsed().as_secs_f64(), kept.file.display());
                progress
                    .suspend(|| writeln!(io::stdout(), "{seconds:7.1} s, request {drawn}: wrote {file}"))?;
            }
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok(drawn)
    }
}

fn summary(campaign: &Campaign, time: Duration) -> String {
    let mut text = format!(
        "{:12} {:>8} {:>8} {:>8} {:>8} {:>12}\n",
        "", "judged", "failed", "errors", "dropped", "unsupported"
    );
    for (op, Tally { judged, failed, errors, dropped, unsupported }) in &campaign.tallies {
        let lacking = campaign.lacking(op).join(", ");
        let lacking = if lacking.is_empty() { lacking } else { format!("   lacks {lacking}") };
        let _ =
            writeln!(text, "{op:12} {judged:8} {failed:8} {errors:8} {dropped:8} {unsupported:12}{lacking}");
    }
    let relations = Vec::from_iter(campaign.relations.iter().map(|(name, count)| format!("{name} {count}")));
    let _ = writeln!(
        text,
        "relations: {}",
        if relations.is_empty() { "none".into() } else { relations.join(", ") }
    );
    campaign.lost.iter().for_each(|why| _ = writeln!(text, "stopped early: {why}"));
    let judged: usize = campaign.tallies.values().map(|tally| tally.judged).sum();
    let (kinds, seconds) = (counted(campaign.store.kept.len(), "distinct failure"), time.as_secs_f64());
    let new = if campaign.known.is_some() { " outside the baseline" } else { "" };
    let _ = writeln!(text, "{judged} judged, {kinds}{new}, in {seconds:.1} s");
    text
}
