//! `logitmus selftest`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::ensure;
use logitmus_planted::Fault;
use logitmus_server::BUGS;
use wildmatch::WildMatch;

use super::selection::Corpus;
use crate::selftest::{self, Results};
use crate::status::FAULT;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Take only injected bugs and conforming variants whose name matches, such as 'lawful-*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    #[command(flatten)]
    corpus: Corpus,
    /// Move on when one case catches a bug, instead of three
    #[arg(long, conflicts_with = "all")]
    first: bool,
    /// Find every case that catches each bug
    #[arg(long)]
    all: bool,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// List the injected bugs and the conforming variants, and run nothing
    #[arg(long, conflicts_with_all = ["first", "all", "json", "fixtures"])]
    list: bool,
}

impl Arguments {
    pub(crate) fn run(&self) -> anyhow::Result<ExitCode> {
        let mut variants = selftest::variants()?;
        let names: Vec<String> = Fault::all()
            .map(Fault::name)
            .chain(BUGS.iter().map(|bug| bug.name.into()))
            .chain(variants.iter().map(|variant| variant.name.clone()))
            .collect();
        let filters: Vec<WildMatch> = self.filter.iter().map(|glob| WildMatch::new(glob)).collect();
        for (glob, filter) in self.filter.iter().zip(&filters) {
            ensure!(
                names.iter().any(|name| filter.matches(name)),
                "no injected bug or conforming variant matches {glob:?}; `logitmus selftest --list` shows the names"
            );
        }
        let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|filter| filter.matches(name));
        let faults = Vec::from_iter(Fault::all().filter(|fault| is_wanted(&fault.name())));
        let mut bugs = Vec::from_iter(BUGS.iter().copied().filter(|bug| is_wanted(bug.name)));
        variants.retain(|variant| is_wanted(&variant.name));

        let mut out = io::stdout();
        if self.list {
            for fault in faults {
                let link = fault.link.map(|link| format!(" {link}")).unwrap_or_default();
                writeln!(out, "{}  {}  {}{link}", fault.name(), fault.rule, fault.description)?;
            }
            bugs.iter()
                .try_for_each(|bug| writeln!(out, "{}  {}  {}", bug.name, bug.rule, bug.description))?;
            variants.iter().try_for_each(|variant| writeln!(out, "{}", variant.name))?;
            return Ok(ExitCode::SUCCESS);
        }
        let corpus = self.corpus.load()?;
        // Cases of one's own are seldom for servers.
        if self.corpus.fixtures.is_some()
            && filters.is_empty()
            && corpus.iter().all(|case| case.http.is_none())
        {
            bugs.clear();
        }
        let cases = Vec::from_iter(corpus.iter().filter(|case| !case.scale));
        let enough = match (self.first, self.all) {
            (true, _) => 1,
            (_, true) => usize::MAX,
            _ => 3,
        };
        let mut results = Results::of(&cases, &faults, &variants, enough)?;
        if !bugs.is_empty() {
            results.add_server_bugs(&self.corpus.load_for_servers()?, &bugs, enough)?;
        }
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&results)?)?;
        } else {
            write!(out, "{}", results.text(self.corpus.fixtures.as_deref()))?;
        }
        Ok(if results.is_success() { ExitCode::SUCCESS } else { ExitCode::from(FAULT) })
    }
}
