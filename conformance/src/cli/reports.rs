//! The commands that read reports: `merge`, `diff` and `matrix`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use logitmus_fixtures::{Case, is_in_server_area};
use logitmus_suite::report::{CaseReport, Report, Suite};
use logitmus_suite::{files, show};

use super::selection::Corpus;
use super::{gate, instances};
use crate::matrix;
use crate::reports::{diff, junit, merge};
use crate::status::FAULT;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Junit,
    Html,
    Markdown,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "xml" => Some(Self::Junit),
            "html" => Some(Self::Html),
            "md" => Some(Self::Markdown),
            _ => None,
        }
    }

    /// The format of a report that can be written at `path`.
    pub(crate) fn to_write(path: &Path) -> anyhow::Result<Self> {
        let Some(format) = Self::of(path) else {
            bail!("{}: a report's name must end in .json, .xml, .html or .md", path.display())
        };
        files::check_writable(path)?;
        Ok(format)
    }

    pub(crate) fn render(self, report: &Report, corpus: &[Case]) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(report)? + "\n",
            Self::Junit => junit::render(report)?,
            Self::Html => matrix::Matrix::new(&[(None, report)], corpus)?.html(),
            Self::Markdown => matrix::Matrix::new(&[(None, report)], corpus)?.markdown(),
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct Merge {
    /// The .json report of each shard, or one of a whole run
    #[arg(required = true, value_name = "REPORT")]
    parts: Vec<PathBuf>,
    #[command(flatten)]
    corpus: Corpus,
    #[command(flatten)]
    gate: gate::Options,
}

impl Merge {
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        let mut gate = self.gate.open(false)?;
        let parts = self.parts.iter().map(|path| Ok((path.as_path(), Report::read(path)?)));
        let mut report = merge::join(parts.collect::<anyhow::Result<_>>()?)?;
        // Only the cases themselves can tell which entries of a baseline are stale.
        let mut corpus = Vec::new();
        if self.gate.baseline.is_some() {
            let is_of_the_run = |corpus: &Vec<Case>| Suite::of(corpus).corpus == report.suite.corpus;
            corpus = self
                .corpus
                .load_for_servers()
                .ok()
                .filter(is_of_the_run)
                .map_or_else(|| self.corpus.load(), Ok)?;
            ensure!(
                is_of_the_run(&corpus),
                "the run had other cases than these; --baseline needs the same logitmus and the same --fixtures"
            );
        } else if self.corpus.fixtures.is_some() {
            corpus = self.corpus.load()?;
        }
        let (mut out, count) = (io::stdout(), report.cases.len());
        let heading =
            format!("{} under the profile {}: {count} cases", report.title(), report.judged_under.name);
        writeln!(out, "Merged {}", show::line(&heading))?;
        let repeat = |case| report.repeat_command(case).unwrap_or_else(|| CaseReport::repeat_hint(case));
        let repeats = Vec::from_iter(report.cases.iter().map(repeat));
        for (case, repeat) in report.cases.iter_mut().zip(repeats) {
            gate.weigh(case, &repeat).iter().try_for_each(|text| write!(out, "\n{text}"))?;
        }
        gate.close(report, &corpus, count, None)
    }
}

#[derive(clap::Args)]
pub(crate) struct Diff {
    /// The earlier .json report
    old: PathBuf,
    /// The later one
    new: PathBuf,
}

impl Diff {
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        let read = |path: &Path| {
            let report = Report::read(path)?;
            ensure!(
                !report.interrupted,
                "{} is of a run that was interrupted, or stopped by --fail-fast",
                path.display()
            );
            Ok(report)
        };
        let comparison = diff::compare(read(&self.old)?, read(&self.new)?)?;
        write!(io::stdout(), "{}", show::inert(&comparison.text))?;
        Ok(if comparison.is_worse { ExitCode::from(FAULT) } else { ExitCode::SUCCESS })
    }
}

#[derive(clap::Args)]
pub(crate) struct Matrix {
    /// The .json report of each engine
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// Write it as .html or .md; may be repeated [default: Markdown, on standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The --fixtures that a run was given, so that the features and inputs of its cases can be shown
    #[arg(long, value_name = "PATH")]
    fixtures: Option<PathBuf>,
    /// The --schemas that a run was given, likewise
    #[arg(long, value_name = "PATH", conflicts_with = "fixtures")]
    schemas: Option<PathBuf>,
}

impl Matrix {
    pub(crate) fn run(&self) -> anyhow::Result<()> {
        let reports: Vec<_> = self.reports.iter().map(|path| Report::read(path)).collect::<Result<_, _>>()?;
        let is_of_servers = reports.iter().flat_map(|it| &it.cases).all(|case| is_in_server_area(&case.id));
        let corpus = match (&self.fixtures, &self.schemas) {
            (Some(path), _) => logitmus_fixtures::from_folder(path)?,
            (_, Some(path)) => instances::cases(path, is_of_servers)?,
            _ => Vec::new(),
        };
        let names = self.reports.iter().map(|path| path.file_stem()?.to_str());
        let matrix = matrix::Matrix::new(&Vec::from_iter(names.zip(&reports)), &corpus)?;
        let render = |path: &PathBuf| match Format::of(path) {
            Some(Format::Html) => Ok(matrix.html()),
            Some(Format::Markdown) => Ok(matrix.markdown()),
            _ => bail!("{}: a matrix's name must end in .html or .md", path.display()),
        };
        let texts: Vec<_> = self.output.iter().map(render).collect::<Result<_, _>>()?;
        self.output.iter().zip(texts).try_for_each(|(path, text)| files::replace(path, &text))?;
        if self.output.is_empty() {
            write!(io::stdout(), "{}", matrix.markdown())?;
        }
        Ok(())
    }
}
