//! What one engine showed of one feature or rule.

use logitmus_suite::report::{CaseReport, Verdict};

use super::Topic;
use super::catalogue::Catalogue;
use super::column::Column;
use super::hidden::{DRAFT_CASES, Hidden};
use crate::reports::causes::{Cause, is_a_failure};

/// A pass on fewer cases is marked as thin.
const FEW: usize = 5;

#[derive(Default)]
pub(super) struct Tally<'a> {
    /// Of a rule, the cases that break it, and those that are mainly for it and gave an error.
    pub failures: Vec<&'a CaseReport>,
    pub passes: usize,
    /// Those that pass, and would break the rule under the reference profile.
    pub by_choice: Vec<&'a CaseReport>,
    pub untested: Vec<&'a CaseReport>,
    /// Why all its cases are in `untested`, whatever their verdicts.
    pub hidden: Option<Hidden>,
    /// Each failure has a known bug that does not belong to the feature.
    is_incidental: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Pass,
    Thin,
    Choice,
    Fail,
    Incidental,
    Untested,
}

impl<'a> Tally<'a> {
    pub(super) fn of(column: &Column<'a>, topic: Topic, catalogue: &Catalogue) -> Self {
        let mut tally = Self { hidden: Hidden::of(column, topic), ..Self::default() };
        let cases = column.report.cases.iter();
        match topic {
            _ if tally.hidden == Some(Hidden::Drafts) => {
                tally.untested.extend(cases.filter(|case| case.id.starts_with(DRAFT_CASES)));
            }
            Topic::Rule(rule) => cases.for_each(|case| tally.enter_for_rule(case, rule)),
            Topic::Feature(feature) => {
                for case in cases.filter(|case| catalogue.features(case).contains(feature.id)) {
                    match case.verdict {
                        _ if tally.hidden.is_some() => tally.untested.push(case),
                        Verdict::Pass => tally.passes += 1,
                        _ if is_a_failure(case) => tally.failures.push(case),
                        _ => tally.untested.push(case),
                    }
                }
                let mut causes = tally.failures.iter().flat_map(|case| Cause::of(column.report, case));
                tally.is_incidental = causes.all(|cause| is_incidental(column, cause, topic));
            }
        }
        tally
    }

    fn enter_for_rule(&mut self, case: &'a CaseReport, rule: &str) {
        let is_error = case.verdict == Verdict::Error && is_a_failure(case);
        if case.breaks(rule) || (is_error && case.rules.first().is_some_and(|main| main == rule)) {
            self.failures.push(case);
        } else if case.by_choice.contains_key(rule) {
            self.passes += 1;
            self.by_choice.push(case);
        } else if case.upholds(rule) {
            self.passes += 1;
        } else if case.cites(rule) {
            self.untested.push(case);
        }
    }

    pub(super) fn total(&self) -> usize {
        self.failures.len() + self.passes + self.untested.len()
    }

    pub(super) fn state(&self) -> State {
        match (self.failures.len(), self.by_choice.len(), self.passes) {
            (1.., _, _) if self.is_incidental => State::Incidental,
            (1.., _, _) => State::Fail,
            (_, 1.., _) => State::Choice,
            (_, _, 0) => State::Untested,
            _ if self.passes < self.untested.len().max(FEW) => State::Thin,
            _ => State::Pass,
        }
    }

    /// The cases that fail, or if none does those that pass, of all.
    pub(super) fn share(&self) -> Option<String> {
        let part = if self.failures.is_empty() { self.passes } else { self.failures.len() };
        (part > 0).then(|| format!("{part}/{}", self.total()))
    }
}

/// Whether it is a known bug that does not belong to the feature.
pub(super) fn is_incidental<'a>(column: &Column<'a>, cause: Cause<'a>, topic: Topic) -> bool {
    cause.is_a_bug() && matches!(topic, Topic::Feature(it) if !column.features_of[&cause].contains(it.id))
}

impl State {
    pub(super) const ALL: [Self; 6] =
        [Self::Pass, Self::Thin, Self::Choice, Self::Fail, Self::Incidental, Self::Untested];

    pub(super) fn class(self) -> &'static str {
        ["pass", "thin", "choice", "fail", "incidental", "untested"][self as usize]
    }

    pub(super) fn sign(self) -> &'static str {
        ["✓ ", "◔ ", "◆ ", "✗ ", "△ ", ""][self as usize]
    }

    pub(super) fn word(self) -> &'static str {
        ["pass", "pass", "choice", "fail", "fail", "untested"][self as usize]
    }

    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::Pass => "no case fails",
            Self::Thin => "no case fails, but few were tested: under half, or under five",
            Self::Choice => "conforming, but unlike the reference",
            Self::Fail => "a wrong answer, a crash or an error",
            Self::Incidental => "only by known bugs of other features",
            Self::Untested => "no case tested it",
        }
    }
}
