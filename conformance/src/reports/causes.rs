//! Failures, grouped by the known bug that explains them, or else by the rule that they break.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use logitmus_suite::report::{CaseReport, Report};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause<'a> {
    Rule(&'a str),
    Error,
    /// By its id among the report's bugs.
    Bug(&'a str),
}

impl<'a> Cause<'a> {
    pub(crate) fn of(report: &Report, case: &'a CaseReport) -> Vec<Self> {
        let known = case.bugs.iter().filter(|id| report.bugs.contains_key(*id));
        match Vec::from_iter(known.map(|id| Self::Bug(id))) {
            bugs if bugs.is_empty() => {
                vec![case.findings.first().map_or(Self::Error, |it| Self::Rule(&it.rule))]
            }
            bugs => bugs,
        }
    }

    pub(crate) fn is_a_bug(self) -> bool {
        matches!(self, Self::Bug(_))
    }
}

/// Whether the engine got a case wrong. One that it was never asked says nothing of it.
pub(crate) fn is_a_failure(case: &CaseReport) -> bool {
    case.is_fault() && !case.never_reached_the_engine()
}

/// What no bug explains comes first, and then the larger groups. A case of two bugs is in both.
pub(crate) fn grouped<'a>(
    report: &Report,
    cases: impl IntoIterator<Item = &'a CaseReport>,
) -> Vec<(Cause<'a>, Vec<&'a CaseReport>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for case in cases.into_iter().filter(|case| is_a_failure(case)) {
        Cause::of(report, case).into_iter().for_each(|cause| groups.entry(cause).or_default().push(case));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(cause, cases)| (cause.is_a_bug(), Reverse(cases.len())));
    groups
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
