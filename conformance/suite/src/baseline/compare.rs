//! How a run differs from its baseline.

use std::collections::BTreeSet;
use std::fmt;

use logitmus_fixtures::Case;

use super::{Baseline, Failure, broken_rules};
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
            || self.unsupported.contains(&case.id)
            || self.missing_ops.contains(&case.op)
    }

    pub fn reason(&self, id: &str) -> Option<&str> {
        self.failures.get(id).map(|failure| failure.reason.as_str())
    }

    pub fn compare(&self, report: &CaseReport) -> Option<Difference> {
        let id = &report.id;
        let failure = self.failures.get(id);
        let was_unsupported = self.unsupported.contains(id) || self.missing_ops.contains(&report.op);
        let was_untested = |rule: &String| self.untested.get(rule).is_some_and(|ids| ids.contains(id));
        let lost = |(rule, why)| Difference::LostCapability(format!("{rule} is untested: {why}"));
        match report.verdict {
            Verdict::Fail | Verdict::Error => match failure {
                Some(failure) if !report.never_reached_the_engine() => failure.compare(report),
                _ => Some(Difference::NewFailure),
            },
            Verdict::Unsupported if was_unsupported && failure.is_none() => None,
            Verdict::Unsupported => {
                Some(Difference::LostCapability(report.message.clone().unwrap_or_default()))
            }
            Verdict::Pass if was_unsupported || failure.is_some() => {
                // A fault that can no longer be seen has not been mended.
                let was_broken = |rule| failure.is_some_and(|failure| failure.rules.contains(rule));
                let hidden = report.untested.iter().find(|(rule, _)| was_broken(*rule));
                Some(hidden.map_or(Difference::UnexpectedPass, lost))
            }
            Verdict::Pass => match report.untested.iter().find(|(rule, _)| !was_untested(rule)) {
                Some(untested) => Some(lost(untested)),
                None => {
                    let is_newly_tested = |rule| was_untested(rule) && !report.untested.contains_key(rule);
                    self.untested.keys().any(is_newly_tested).then_some(Difference::UnexpectedPass)
                }
            },
        }
    }

    /// The ids that it excuses and that no case has. A case that a filter or a shard left out is not stale.
    pub fn stale_ids(&self, corpus: &[Case]) -> BTreeSet<&str> {
        let named = self.failures.keys().chain(&self.unsupported).chain(self.untested.values().flatten());
        let known = BTreeSet::from_iter(corpus.iter().map(|case| case.id.as_str()));
        named.map(String::as_str).filter(|id| !known.contains(id)).collect()
    }
}

impl Failure {
    fn compare(&self, report: &CaseReport) -> Option<Difference> {
        let rules = broken_rules(report);
        let spell = |rules: &[String]| {
            if rules.is_empty() { "an error".into() } else { format!("breaks {}", rules.join(", ")) }
        };
        let (was, now) = if BTreeSet::from_iter(&rules) == BTreeSet::from_iter(&self.rules) {
            report.returned.first_change(&self.returned).map(|(was, now)| (was.into(), now.into()))?
        } else {
            (spell(&self.rules), spell(&rules))
        };
        Some(Difference::ChangedFailure { was, now })
    }
}
