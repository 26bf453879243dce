//! `logitmus reproduce`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::{files, show};

use super::engine::{Engine, seconds};
use super::selection::Corpus;
use super::server::curls;
use crate::interrupt;
use crate::matrix::literal;
use crate::reproduce::{Reproduction, plainest_case};
use crate::status::FAULT;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The baseline that names the bugs
    #[arg(long, value_name = "FILE")]
    baseline: PathBuf,
    /// The page of Markdown to write
    #[arg(long, value_name = "FILE", default_value = "reproductions.md")]
    output: PathBuf,
    /// How long one large request may be shrunk for
    #[arg(long, value_name = "S", value_parser = seconds, default_value = "20")]
    seconds: Duration,
    #[command(flatten)]
    corpus: Corpus,
    #[command(flatten)]
    engine: Engine,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { baseline: path, output, seconds, corpus, engine } = arguments;
    let baseline = Baseline::read(path)?;
    files::check_writable(output)?;
    let sources = engine.sources().into_iter().chain([path.as_path()]).chain(corpus.fixtures.as_deref());
    files::check_apart(std::slice::from_ref(output), sources)?;
    let corpus = if engine.is_a_server() { corpus.load_for_servers()? } else { corpus.load()? };
    let mut shown = Vec::new();
    for (id, bug) in baseline.bugs.iter().filter(|(id, _)| !baseline.cases_of(id).is_empty()) {
        let case = plainest_case(&baseline, id, &corpus);
        shown.push((
            bug,
            case.with_context(|| format!("no case of the bug {id} is among the cases; see --fixtures"))?,
        ));
    }
    ensure!(!shown.is_empty(), "{} names no bug that one of the cases shows", path.display());
    interrupt::catch()?;
    let mut opened = engine.open_for(&Vec::from_iter(shown.iter().map(|(_, case)| *case)))?;

    let greeting = &opened.runner.judge.greeting;
    let mut page =
        format!("# Bugs of {}\n", literal(&format!("{} {}", greeting.engine.name, greeting.engine.version)));
    page.extend(greeting.setup.iter().map(|setup| format!("\nWhat ran: {}.\n", literal(setup))));
    let mut status = ExitCode::SUCCESS;
    for (bug, case) in shown {
        let started = Instant::now();
        let must_stop = || interrupt::happened() || started.elapsed() > *seconds;
        let reproduction = Reproduction::of(case, &mut opened.runner, &must_stop);
        ensure!(!interrupt::happened(), "interrupted");
        let Some(it) = reproduction else {
            eprintln!("{}", show::line(&format!("NOT REPRODUCED {}: {} does not fail", bug.title, case.id)));
            status = ExitCode::from(FAULT);
            continue;
        };
        page += &it.section(
            bug,
            &opened.runner.judge.profile,
            &curls(opened.server.as_ref(), case, it.outcome.member, &it.outcome.report),
        );
    }
    if status == ExitCode::SUCCESS {
        files::replace(output, &page)?;
    }
    Ok(status)
}
