//! Results for people: which engine can be trusted with a feature, and what exactly is wrong with each.

mod address;
mod catalogue;
mod cell;
mod choices;
mod column;
mod engine;
mod failure;
mod features;
mod hidden;
mod input;
mod markdown;
mod page;
mod svg;
mod tally;
mod text;

use std::collections::BTreeSet;

use logitmus_fixtures::Case;
use logitmus_protocol::Rule;
use logitmus_suite::report::Report;

use catalogue::Catalogue;
use column::Column;
use features::{FEATURES, Feature};
use tally::Tally;

pub(crate) use markdown::literal;

pub(crate) struct Matrix<'a> {
    columns: Vec<Column<'a>>,
    catalogue: Catalogue,
    features: Vec<Row<'a>>,
    rules: Vec<Row<'a>>,
}

/// What a row of a table is about.
#[derive(Clone, Copy)]
enum Topic<'a> {
    Feature(&'static Feature),
    Rule(&'a str),
}

struct Row<'a> {
    topic: Topic<'a>,
    /// One for each column.
    tallies: Vec<Tally<'a>>,
}

impl<'a> Matrix<'a> {
    /// Each report comes with its file's name, if any. `corpus` has the cases that are not the suite's own.
    pub(crate) fn new(reports: &[(Option<&str>, &'a Report)], corpus: &[Case]) -> anyhow::Result<Self> {
        let cases = Vec::from_iter(reports.iter().flat_map(|(_, report)| &report.cases));
        let catalogue = Catalogue::new(&cases, corpus)?;
        let columns = Column::all(reports, &catalogue);
        let row = |topic| {
            let tallies = columns.iter().map(|column| Tally::of(column, topic, &catalogue)).collect();
            Row { topic, tallies }
        };
        let mut features = Vec::from_iter(FEATURES.iter().map(Topic::Feature).map(row));
        features.retain(|row| row.tallies.iter().any(|tally| tally.total() > 0));

        let named =
            cases.iter().flat_map(|case| case.rules.iter().chain(case.findings.iter().map(|it| &it.rule)));
        let unknown = BTreeSet::from_iter(named.map(String::as_str).filter(|id| Rule::from_id(id).is_none()));
        let ids = Rule::ALL.iter().map(|rule| rule.id()).chain(unknown);
        let rules = ids.map(Topic::Rule).map(row).collect();
        Ok(Self { columns, catalogue, features, rules })
    }

    /// What a reader must know before comparing any two columns.
    fn caveat(&self) -> Option<&'static str> {
        let corpora = BTreeSet::from_iter(self.columns.iter().map(|column| &column.report.suite.corpus));
        (corpora.len() > 1)
            .then_some("These engines were not all given the same cases. A server has cases of its own.")
    }
}

impl<'a> Topic<'a> {
    fn title(self) -> &'a str {
        match self {
            Self::Feature(feature) => feature.title,
            Self::Rule(id) => id,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Feature(feature) => feature.description,
            Self::Rule(id) => Rule::from_id(id).map_or("A rule of a newer suite.", Rule::statement),
        }
    }

    fn group(self) -> &'a str {
        match self {
            Self::Feature(feature) => feature.group,
            Self::Rule(id) => match id.split('.').next().unwrap_or_default() {
                "protocol" | "request" | "batch" | "numbers" => "every operation",
                area => area,
            },
        }
    }
}
