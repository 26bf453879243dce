//! How a run differs from its baseline.

use std::collections::BTreeSet;
use std::fmt;

use logitmus_fixtures::Case;
use logitmus_protocol::{Greeting, Profile};

use super::{Baseline, Failure, broken_rules, conditions};
use crate::report::{CaseReport, Verdict};

/// Each fails the run.
#[derive(Debug, PartialEq, Eq)]
pub enum Difference {
    NewFailure,
    ChangedFailure { was: String, now: String },
    UnexpectedPass,
    LostCapability(String),
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewFailure => write!(formatter, "new failure"),
            Self::ChangedFailure { was, now } => write!(formatter, "changed failure: was {was}; now {now}"),
            Self::UnexpectedPass => write!(formatter, "unexpected pass"),
            Self::LostCapability(why) => write!(formatter, "lost capability: {why}"),
        }
    }
}

impl Baseline {
    /// Whether it can tell which cases are newer than itself.
    pub fn lists_passing_cases(&self) -> bool {
        self.passing.is_some()
    }

    /// Whether it says what to expect of a case.
    pub fn knows(&self, case: &CaseReport) -> bool {
        self.passing.as_ref().is_some_and(|passing| passing.cases.contains(&case.id))
            || self.failures.contains_key(&case.id)
            || self.erratic.contains_key(&case.id)
            || self.unsupported.contains(&case.id)
            || self.missing_ops.contains(&case.op)
    }

    /// Each fails the run. Format 1 did not record them, and nor has a baseline that is yet to be written.
    pub fn changed_conditions(&self, greeting: &Greeting, profile: &Profile) -> Vec<String> {
        if self.format < 2 {
            return Vec::new();
        }
        conditions::changes(&self.conditions, &conditions::of(greeting, profile))
    }

    pub fn compare(&self, report: &CaseReport) -> Option<Difference> {
        if self.is_in_format_1(&report.id) {
            self.weigh(&report.in_first_release_terms())
        } else {
            self.weigh(report)
        }
    }

    fn weigh(&self, report: &CaseReport) -> Option<Difference> {
        let id = &report.id;
        let (failure, not_tested) = (self.failures.get(id), report.not_tested());
        let was_unsupported = self.unsupported.contains(id) || self.missing_ops.contains(&report.op);
        let was_untested = |rule: &String| self.untested.get(rule).is_some_and(|ids| ids.contains(id));
        let lost = |(rule, why)| Difference::LostCapability(format!("{rule} is untested: {why}"));
        match report.verdict {
            _ if report.never_reached_the_engine() => Some(Difference::NewFailure),
            Verdict::Pass | Verdict::Fail | Verdict::Error if self.erratic.contains_key(id) => None,
            Verdict::Fail | Verdict::Error => match failure {
                Some(failure) => self.change(failure, report),
                None => Some(Difference::NewFailure),
            },
            Verdict::Unsupported if was_unsupported && failure.is_none() => None,
            Verdict::Unsupported => {
                Some(Difference::LostCapability(report.message.clone().unwrap_or_default()))
            }
            Verdict::Pass if was_unsupported || failure.is_some() => {
                // A bug that can no longer be seen has not been fixed.
                let was_broken = |rule| failure.is_some_and(|failure| failure.rules.contains(rule));
                let hidden = not_tested.iter().find(|(rule, _)| was_broken(**rule));
                Some(hidden.map_or(Difference::UnexpectedPass, lost))
            }
            Verdict::Pass => match not_tested.iter().find(|(rule, _)| !was_untested(rule)) {
                Some(untested) => Some(lost(untested)),
                None => {
                    let is_newly_tested = |rule| was_untested(rule) && !not_tested.contains_key(rule);
                    self.untested.keys().any(is_newly_tested).then_some(Difference::UnexpectedPass)
                }
            },
        }
    }

    /// The ids that it excuses and that no case has. A case that a filter or a shard left out is not stale.
    pub fn stale_ids(&self, corpus: &[Case]) -> BTreeSet<&str> {
        let known = BTreeSet::from_iter(corpus.iter().map(|case| case.id.as_str()));
        self.excused().map(String::as_str).filter(|id| !known.contains(id)).collect()
    }

    fn change(&self, failure: &Failure, report: &CaseReport) -> Option<Difference> {
        let rules = broken_rules(report);
        let (was, now) = if !failure.breaks_just(&rules) {
            (spell_rules(&failure.rules), spell_rules(&rules))
        } else if self.is_in_format_1(&report.id) {
            report.returned.first_change_in_format_1(&failure.returned)?
        } else {
            let numbers = self.numbers.get(&report.id).map_or("", String::as_str);
            report.returned.first_change(&failure.returned, numbers)?
        };
        Some(Difference::ChangedFailure { was, now })
    }
}

impl Failure {
    pub(super) fn breaks_just(&self, rules: &[String]) -> bool {
        BTreeSet::from_iter(rules) == BTreeSet::from_iter(&self.rules)
    }
}

pub(super) fn spell_rules(rules: &[String]) -> String {
    if rules.is_empty() { "an error".into() } else { format!("breaks {}", rules.join(", ")) }
}
