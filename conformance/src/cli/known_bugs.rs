//! The flags that tell `logitmus fuzz` which bugs are known.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use logitmus_fixtures::{Case, from_folder, json_files};
use logitmus_suite::baseline::Baseline;
use logitmus_suite::judge::Judge;

use super::selection::Corpus;
use crate::fuzz::{Example, Known};

#[derive(clap::Args)]
#[group(id = "known")]
pub(crate) struct KnownBugs {
    /// The baseline of `run`; fail only on what its known bugs do not explain
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The cases that the baseline was written for, if they are not the suite's own
    #[arg(long, value_name = "DIR", requires = "baseline")]
    fixtures: Option<PathBuf>,
    /// Failures of earlier runs that are known too, each in a subfolder that is named after its bug
    #[arg(long, value_name = "DIR")]
    accepted: Option<PathBuf>,
}

/// What the flags' files hold. They are read before the engine is started.
pub(crate) struct Files {
    baseline: Baseline,
    examples: Vec<Example>,
}

impl KnownBugs {
    /// None if no flag is given.
    pub(crate) fn read(&self, is_a_server: bool) -> anyhow::Result<Option<Files>> {
        let mut files = Files { baseline: Baseline::default(), examples: Vec::new() };
        if let Some(path) = &self.baseline {
            let (baseline, corpus) = (Baseline::read(path)?, Corpus { fixtures: self.fixtures.clone() });
            let corpus = if is_a_server { corpus.load_for_servers()? } else { corpus.load()? };
            for (id, rules) in baseline.failures() {
                let Some(case) = corpus.iter().find(|case| case.id == id) else {
                    bail!(
                        "{} has a failure of {id}, which is not among the cases; see --fixtures",
                        path.display()
                    );
                };
                let bugs = baseline.bugs_of(id);
                let bug = if bugs.is_empty() { baseline.excuse(id) } else { bugs.join(" and ") };
                files.examples.extend(Example::new(bug, case, rules.into()));
            }
            files.baseline = baseline;
        }
        if let Some(folder) = &self.accepted {
            for (file, _) in json_files(folder, &[])? {
                let example = |case: &Case| {
                    Example::new(
                        bug_of(&file, folder),
                        case,
                        case.rules.iter().map(ToString::to_string).collect(),
                    )
                };
                files.examples.extend(from_folder(&file)?.iter().filter_map(example));
            }
        }
        Ok((self.baseline.is_some() || self.accepted.is_some()).then_some(files))
    }

    /// The flags again.
    pub(crate) fn words(&self) -> Vec<String> {
        let flags =
            [("--baseline", &self.baseline), ("--fixtures", &self.fixtures), ("--accepted", &self.accepted)];
        let words =
            flags.map(|(flag, path)| path.as_ref().map(|it| [flag.into(), it.to_string_lossy().into()]));
        words.into_iter().flatten().flatten().collect()
    }

    /// How many failures each bug explained, and what to do about the others.
    pub(crate) fn summary(&self, known: &Known, has_new_failures: bool) -> String {
        let mut text = String::new();
        known.counts.iter().for_each(|(bug, count)| _ = writeln!(text, "known: {count:6} × {bug}"));
        if has_new_failures {
            let (folder, flag) = match &self.accepted {
                Some(folder) => (folder.to_string_lossy(), ""),
                None => ("DIR".into(), ", and pass --accepted DIR"),
            };
            let _ = writeln!(
                text,
                "No known bug explains the failures above. To accept one, move its file to {folder}/BUG/{flag}."
            );
        }
        text
    }
}

/// The name of the subfolder that holds a file, or else the file's own.
fn bug_of(file: &Path, folder: &Path) -> String {
    let first = file.strip_prefix(folder).ok().and_then(|below| below.iter().next());
    first.unwrap_or(file.as_os_str()).to_string_lossy().into()
}

impl Files {
    pub(crate) fn for_engine(self, judge: &Judge) -> anyhow::Result<Known> {
        let changes = self.baseline.changed_conditions(&judge.greeting, &judge.profile).join("\n");
        ensure!(changes.is_empty(), "the baseline was written under other conditions\n{changes}");
        Ok(Known::new(self.baseline, self.examples))
    }
}
