//! `logitmus coverage`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use logitmus_coverage::{Class, Kind, Tally};
use logitmus_fixtures::{Case, CaseFile};
use logitmus_protocol::Request;
use rayon::prelude::*;

use super::selection::Corpus;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    corpus: Corpus,
    /// Take only this operation; may be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Request::OPS))]
    op: Vec<String>,
    /// List the features, values, shapes and sizes of each operation, and read no case
    #[arg(long, conflicts_with = "fill")]
    model: bool,
    /// Search for cases that close the gaps, and write them to this new file
    #[arg(long, value_name = "FILE")]
    fill: Option<PathBuf>,
    /// How many requests to draw for one gap
    #[arg(long, value_name = "N", default_value_t = 2000, requires = "fill")]
    attempts: usize,
    /// The random seed of those requests
    #[arg(long, value_name = "N", default_value_t = 1, requires = "fill")]
    seed: u32,
}

impl Arguments {
    /// The status is 1 if a gap is left.
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        if let Some(file) = &self.fill {
            ensure!(!file.exists(), "{} exists; --fill writes a new file", file.display());
        }
        let is_taken = |op: &str| self.op.is_empty() || self.op.iter().any(|it| it == op);
        let mut cases = if self.model { Vec::new() } else { self.corpus.load()? };
        cases.retain(|case| self.op.is_empty() || is_taken(case.request().op()));
        let mut tallies = Tally::of(&cases);
        tallies.retain(|tally| is_taken(tally.model.op.name()));
        if self.model {
            tallies.iter().try_for_each(show_model)?;
            return Ok(ExitCode::SUCCESS);
        }
        if let Some(file) = &self.fill {
            let fill =
                |tally| logitmus_coverage::fill(tally, self.attempts, self.seed).filter_map(|(_, case)| case);
            write(file, &Vec::from_par_iter(tallies.par_iter_mut().flat_map_iter(fill)))?;
        }
        show(&tallies)?;
        Ok(u8::from(tallies.iter().any(|tally| !tally.missing().is_empty())).into())
    }
}

fn show_model(tally: &Tally) -> io::Result<()> {
    let classes = [
        ("features", Class::Feature),
        ("values", Class::Value),
        ("shapes", Class::Shape),
        ("sizes", Class::Size),
    ];
    writeln!(io::stdout(), "{}", tally.model.op.name())?;
    for (title, class) in classes {
        let names =
            Vec::from_iter(tally.model.points.iter().filter(|it| it.class == class).map(|it| it.name));
        if !names.is_empty() {
            writeln!(io::stdout(), "  {title:9} {}", names.join(", "))?;
        }
    }
    Ok(())
}

fn show(tallies: &[Tally]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for tally in tallies {
        for goal in tally.missing() {
            writeln!(
                out,
                "MISSING {}, {}: {}",
                tally.model.op.name(),
                goal.kind.title(),
                tally.names(goal).join(" + ")
            )?;
        }
    }
    writeln!(out, "{:12}{}", "", Kind::ALL.map(|kind| format!("{:>14}", kind.title())).concat())?;
    for tally in tallies {
        let cell = |kind| match tally.count(kind) {
            (_, 0) => format!("{:>14}", "-"),
            (met, all) => format!("{:>14}", format!("{met}/{all}")),
        };
        writeln!(out, "{:12}{}", tally.model.op.name(), Kind::ALL.map(cell).concat())?;
    }
    Ok(())
}

/// A case a line, so that lines can be moved to the files of their areas.
fn write(file: &Path, cases: &[Case]) -> anyhow::Result<()> {
    if !cases.is_empty() {
        let lines = Vec::from_iter(cases.iter().map(|case| serde_json::json!(case).to_string()));
        let text = format!("{{\"format\": {}, \"cases\": [\n{}\n]}}\n", CaseFile::FORMAT, lines.join(",\n"));
        std::fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(writeln!(io::stdout(), "{} new cases", cases.len())?)
}
