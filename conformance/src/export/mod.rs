//! `logitmus export-model`: a scripted model as the weights of an ordinary GPT-2 (see `docs/closed-engines.md`),
//! or the test model.

mod check;
mod checkpoint;
mod network;
mod prompted;
mod reach;
mod table;
#[cfg(test)]
mod tests;
mod tokenizer;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::builder::RangedU64ValueParser;
use logitmus_common::prompted::VOCAB_SIZE;
use logitmus_fixtures::Case;
use logitmus_protocol::wire::{self, Line};
use logitmus_protocol::{Reply, Request};
use logitmus_suite::{files, show};

use crate::builtin::LogitsDtype;
use network::Shape;
use prompted::MAX_VOCAB_SIZE;
use table::{Role, Table};

/// The request is in order, but no checkpoint stands for its model. An adapter answers `unsupported`.
const DECLINED: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The id of a case, CASE#N for request N of a sequence, or - for one request on standard input
    #[arg(required_unless_present = "prompted")]
    case: Option<String>,
    /// The folder to write; it must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Export the request's draft model, not its target
    #[arg(long)]
    draft: bool,
    /// Write the test model that a server is judged on, and its draft model, as safetensors and as GGUF
    #[arg(long, conflicts_with_all = ["case", "draft", "fixtures"])]
    prompted: bool,
    /// Pad the test model to this many tokens
    #[arg(long, value_name = "N", conflicts_with = "case", default_value_t = VOCAB_SIZE)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::from(VOCAB_SIZE as u64..=MAX_VOCAB_SIZE as u64))]
    vocab_size: usize,
    /// The type in which the test model's weights are stored; each holds them exactly
    #[arg(long, value_enum, conflicts_with = "case", default_value_t)]
    dtype: LogitsDtype,
}

pub(crate) fn run(
    arguments: &Arguments,
    corpus: impl FnOnce() -> anyhow::Result<Vec<Case>>,
) -> anyhow::Result<ExitCode> {
    let folder = &arguments.out;
    let is_free = !folder.exists() || folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists, and is not an empty folder", folder.display());
    let (Some(case), false) = (&arguments.case, arguments.prompted) else {
        let summary = prompted::write(folder, arguments.vocab_size, arguments.dtype)?;
        writeln!(io::stdout(), "Wrote {}: {summary}", folder.display())?;
        return Ok(ExitCode::SUCCESS);
    };
    let request = match case.as_str() {
        "-" => read_request()?,
        id => match Case::find(&corpus()?, id) {
            Some(case) => case.request().into_owned(),
            None => bail!("there is no case {id:?}; `logitmus list` shows the ids"),
        },
    };
    let export = match Export::of(&request, if arguments.draft { Role::Draft } else { Role::Target }) {
        Ok(export) => export,
        Err(cause) => {
            eprintln!("logitmus: cannot export: {}", show::inert(&cause));
            return Ok(ExitCode::from(DECLINED));
        }
    };
    for (name, bytes) in &export.files {
        files::replace(&folder.join(name), bytes)?;
    }
    writeln!(io::stdout(), "Wrote {}: {}", folder.display(), export.summary)?;
    Ok(ExitCode::SUCCESS)
}

fn read_request() -> anyhow::Result<Request> {
    let Line::Whole(line) = wire::read_line(&mut io::stdin().lock()).context("standard input")? else {
        bail!("standard input must hold one request, on a line of at most {} bytes", wire::MAX_LINE_BYTES);
    };
    wire::parse_request(&line).1.or_else(|reply| match *reply {
        Reply::Rejected(refusal) => bail!("standard input: {}", refusal.message),
        Reply::Unsupported { field, message } => bail!("standard input: {field}: {message}"),
        _ => bail!("standard input holds no request"),
    })
}

/// A checkpoint that has passed its check.
struct Export {
    files: Vec<(&'static str, Vec<u8>)>,
    summary: String,
}

impl Export {
    /// The error says why there is none.
    fn of(request: &Request, role: Role) -> Result<Self, String> {
        let table = Table::of(request, role)?;
        let shape = Shape::of(&table)?;
        let weights = checkpoint::weights(&network::compile(&table, &shape));
        let (histories, error) = check::run(&weights, shape.heads, &table)?;
        let mut summary = format!(
            "{} rows in {} KiB, for sequences of up to {} tokens.\n{}\n\
             Run on {histories} histories, its logits are within {error:.1e} of the table.",
            table.rows.len(),
            weights.len().div_ceil(1024),
            table.positions,
            table.coverage,
        );
        let marked = tokenizer::marked(&table);
        if !marked.is_empty() {
            summary += &format!(
                "\nTokens {} are empty or spelled like another. Only the tokenizer's decoder gives their bytes.",
                show::list(&marked)
            );
        }
        let mut files = checkpoint::descriptions(&table, &shape);
        files.push(("model.safetensors", weights));
        Ok(Self { files, summary })
    }
}
