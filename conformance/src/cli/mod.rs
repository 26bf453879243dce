//! The command line.

mod coverage;
mod engine;
mod fuzz;
mod gate;
mod held;
mod instances;
mod known_bugs;
mod offline;
mod probe;
mod published;
mod reports;
mod reproduce;
mod retry;
mod run;
mod selection;
mod selftest;
mod serve;
mod server;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};
use logitmus_fixtures::profiles;
use logitmus_protocol::{Rule, file};
use logitmus_suite::show;
use logitmus_text::Vocabulary;

use crate::status::NO_RUN;
use crate::{bench, explain, export};
use selection::{Corpus, Selection};

/// Tests an LLM engine's decoding (sampling, constraints, beam search, stopping) against a specification
#[derive(Parser)]
#[command(name = "logitmus", version)]
#[command(
    after_help = "Start with `logitmus run --backend oracle`, which tests the built-in reference engine.\n\nExit status: 0 if the engine passes, 1 if it fails, 2 if the run could not be made."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Test an engine: a server at --url, an adapter that COMMAND starts, or a built-in backend
    Run {
        #[command(flatten)]
        arguments: run::Arguments,
        #[command(flatten)]
        engine: engine::Engine,
    },
    /// Test an engine on random requests, and save each failure as a small case
    Fuzz(fuzz::Arguments),
    /// Write a small reproduction of each known bug in a baseline, as Markdown
    Reproduce(reproduce::Arguments),
    /// Write an engine's profile: what it does where conforming engines may differ
    Probe(probe::Arguments),
    /// Write the requests of a run to a file, for an engine that runs elsewhere
    Requests(offline::Requests),
    /// Check the replies that an engine gave to the file from `requests`
    Judge {
        #[command(flatten)]
        arguments: run::Arguments,
        #[command(flatten)]
        recording: offline::Recording,
    },
    /// Join the reports of a run's shards, and pass or fail the whole as `run` would
    Merge(reports::Merge),
    /// Compare two reports; the status is 1 if any case got worse
    Diff(reports::Diff),
    /// Turn reports into a results page: engines by feature and by rule, and their bugs
    Matrix(reports::Matrix),
    /// Check and time a built-in backend, beside the time that only moving its data takes
    Bench(bench::Arguments),
    /// Check the suite itself: it must catch each injected bug, and pass each conforming engine
    Selftest(selftest::Arguments),
    /// Show which combinations of features, values, shapes and sizes the cases cover
    Coverage(coverage::Arguments),
    /// Run a built-in backend as an adapter, or as an OpenAI-compatible server
    Serve(serve::Arguments),
    /// List the cases, each with the bug that it looks for
    List {
        #[command(flatten)]
        selection: Selection,
        /// List the rules instead, each with the number of cases that exercise it
        #[arg(long)]
        rules: bool,
    },
    /// Show a case's request and the steps to its right answer, or a rule and its cases
    Explain {
        /// The id of a case or a rule
        id: String,
        #[command(flatten)]
        corpus: Corpus,
        /// The profile under which to work out the answer
        #[arg(long, value_name = "NAME|FILE", default_value = "reference")]
        profile: String,
        /// Print only the request, as the line that an adapter gets
        #[arg(long)]
        request: bool,
    },
    /// Write the test model for a server, or a case's scripted model for an engine that takes no logits processor
    #[command(
        after_help = "Exit status: 0 when it is written, 3 when the model cannot be exported, 2 otherwise."
    )]
    ExportModel {
        #[command(flatten)]
        arguments: export::Arguments,
        #[command(flatten)]
        corpus: Corpus,
    },
    /// Print a tokenizer's tokens as the `vocabulary` of a request
    Vocabulary {
        /// A tokenizer.json
        file: PathBuf,
    },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    main_with(std::env::args_os().collect(), std::env::current_exe().ok())
}

/// Runs a command line, once, in a process that has no other job. `program` starts this command again.
pub fn main_with(words: Vec<OsString>, program: Option<PathBuf>) -> ExitCode {
    crate::child::PROGRAM.get_or_init(|| program);
    match execute(Cli::parse_from(words).command)
        .and_then(|status| crate::builtin::require_nothing_lacked().map(|()| status))
    {
        Ok(status) => status,
        Err(error) => {
            // Whoever closed our output, as `head` does, wants no word about it.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
            {
                let _ = writeln!(io::stderr(), "logitmus: {}", show::inert(&format!("{error:#}")));
            }
            ExitCode::from(NO_RUN)
        }
    }
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    let mut out = io::stdout();
    match command {
        Command::Run { arguments, engine } => {
            return run::run(&arguments, &engine.sources(), engine.is_a_server(), |_, cases| {
                engine.open_for(cases)
            });
        }
        Command::Fuzz(arguments) => return fuzz::run(&arguments),
        Command::Reproduce(arguments) => return reproduce::run(&arguments),
        Command::Probe(arguments) => probe::run(&arguments)?,
        Command::Requests(requests) => requests.write()?,
        Command::Judge { arguments, recording } => {
            return run::run(&arguments, &recording.sources(), false, |corpus, cases| {
                recording.open(corpus, cases)
            });
        }
        Command::Merge(arguments) => return arguments.run(),
        Command::Diff(arguments) => return arguments.run(),
        Command::Matrix(arguments) => arguments.run()?,
        Command::Bench(arguments) => return bench::run(&arguments),
        Command::Selftest(arguments) => return arguments.run(),
        Command::Coverage(arguments) => return arguments.run(),
        Command::Serve(arguments) => arguments.run()?,
        Command::List { selection, rules } => {
            let corpus = selection.load(false)?;
            let cases = selection.of(&corpus)?;
            if rules {
                for rule in Rule::ALL {
                    let count = cases.iter().filter(|case| case.rules.contains(rule)).count();
                    writeln!(out, "{rule:28} {count:4}  {}", rule.statement())?;
                }
            } else {
                cases
                    .iter()
                    .try_for_each(|case| writeln!(out, "{}  {}", case.id, show::inert(&case.purpose)))?;
            }
        }
        Command::Explain { id, corpus, profile, request } => {
            let mut cases = corpus.load()?;
            cases.extend(corpus.load_for_servers().into_iter().flatten());
            write!(out, "{}", explain::by_id(&cases, &id, &profiles::find(&profile)?, request)?)?;
        }
        Command::ExportModel { arguments, corpus } => return export::run(&arguments, || corpus.load()),
        Command::Vocabulary { file: path } => {
            let vocabulary = Vocabulary::from_tokenizer_json(&file::read(&path)?)
                .with_context(|| path.display().to_string())?;
            let spellings = (0..vocabulary.len() as u32).map(|token| hex::encode(vocabulary.bytes(token)));
            writeln!(out, "{}", serde_json::Value::from_iter(spellings))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
