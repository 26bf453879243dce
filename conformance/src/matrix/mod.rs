//! Engines against rules.

mod markdown;
mod page;
mod svg;

use std::collections::BTreeSet;

use logitmus_protocol::Rule;
use logitmus_suite::budget::shortfalls;
use logitmus_suite::report::{CaseReport, Report, Verdict};

pub(crate) use markdown::{literal, markdown};
pub(crate) use page::html;

/// What one engine showed of one rule.
struct Cell<'a> {
    /// The cases that break the rule, and those that are mainly for it and gave an error.
    faults: Vec<&'a CaseReport>,
    /// The cases that pass, and would break the rule under the reference profile.
    by_choice: Vec<&'a CaseReport>,
    /// The other cases that pass, and test it.
    passes: usize,
    /// The cases that cite it and do not settle it.
    unsettled: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Pass,
    Choice,
    Fail,
    Untested,
}

impl<'a> Cell<'a> {
    fn of(report: &'a Report, rule: &str) -> Self {
        let mut cell = Self { faults: Vec::new(), by_choice: Vec::new(), passes: 0, unsettled: 0 };
        for case in &report.cases {
            let is_error = case.verdict == Verdict::Error && !case.never_reached_the_engine();
            if case.breaks(rule) || (is_error && case.rules.first().is_some_and(|main| main == rule)) {
                cell.faults.push(case);
            } else if case.by_choice.contains_key(rule) {
                cell.by_choice.push(case);
            } else if case.upholds(rule) {
                cell.passes += 1;
            } else if case.cites(rule) {
                cell.unsettled += 1;
            }
        }
        cell
    }

    fn state(&self) -> State {
        match (self.faults.len(), self.by_choice.len(), self.passes) {
            (1.., _, _) => State::Fail,
            (_, 1.., _) => State::Choice,
            (_, _, 1..) => State::Pass,
            _ => State::Untested,
        }
    }

    /// How many cases put the cell in its state, of how many that bear on the rule.
    fn share(&self) -> Option<String> {
        let part = match self.state() {
            State::Fail => self.faults.len(),
            State::Choice => self.by_choice.len(),
            State::Pass => self.passes,
            State::Untested => return None,
        };
        Some(format!("{part}/{}", self.faults.len() + self.by_choice.len() + self.passes + self.unsettled))
    }
}

impl State {
    const ALL: [Self; 4] = [Self::Pass, Self::Choice, Self::Fail, Self::Untested];

    fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Choice => "choice",
            Self::Fail => "fail",
            Self::Untested => "untested",
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Pass => "tested, and never broken",
            Self::Choice => "right under its own profile, but differs from the reference",
            Self::Fail => "broken, or an error",
            Self::Untested => "nothing put it to the test",
        }
    }
}

/// The rules of this suite in the specification's order, then any that only the reports know.
fn rules(reports: &[Report]) -> Vec<&str> {
    let cases = reports.iter().flat_map(|report| &report.cases);
    let named =
        cases.flat_map(|case| case.rules.iter().chain(case.findings.iter().map(|finding| &finding.rule)));
    let unknown =
        BTreeSet::from_iter(named.map(String::as_str)).into_iter().filter(|id| Rule::from_id(id).is_none());
    Rule::ALL.iter().map(|rule| rule.id()).chain(unknown).collect()
}

/// What a reader must know before comparing the columns.
fn caveats(reports: &[Report]) -> Vec<String> {
    let mut caveats = Vec::new();
    let mut selections = BTreeSet::new();
    for report in reports {
        let title = report.title();
        caveats.extend(report.interrupted.then(|| format!("The run of {title} was interrupted.")));
        caveats.extend(
            report.shard.iter().map(|it| format!("{title} is only shard {} of {}.", it.index, it.count)),
        );
        caveats.extend(report.objections.iter().map(|it| format!("{title}: {}.", it.replace("\n  ", ": "))));
        caveats.extend(shortfalls(report).iter().map(|it| format!("{title} has a budget of draws: {it}.")));
        let ids = Vec::from_iter(report.cases.iter().map(|case| &case.id));
        selections.insert((&report.suite.corpus, ids));
    }
    caveats.extend((selections.len() > 1).then(|| "These engines were not all given the same cases.".into()));
    caveats
}

/// The profile, and the precision unless it is f32 throughout.
fn conditions(report: &Report) -> String {
    let dtype = report.greeting.dtype;
    let precision =
        (dtype != Default::default()).then(|| format!(", {} logits, {} sums", dtype.logits, dtype.sums));
    let setup = report.greeting.setup.as_ref().map(|setup| format!("{setup}; ")).unwrap_or_default();
    format!("{setup}profile {}{}", report.judged_under.name, precision.unwrap_or_default())
}
