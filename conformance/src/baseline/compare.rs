//! How a run differs from its baseline.

use std::collections::BTreeSet;

use logitmus_fixtures::Case;

use super::{Baseline, Failure, broken_rules};
use crate::child::NOT_RESTARTED;
use crate::offline::NO_REPLY;
use crate::report::Verdict;
use crate::runner::Outcome;

/// Each fails the run.
#[derive(Debug, PartialEq, Eq)]
pub enum Difference {
    NewFailure,
    ChangedFailure { was: String, now: String },
    UnexpectedPass,
    LostCapability(String),
}

impl Baseline {
    pub fn compare(&self, outcome: &Outcome) -> Option<Difference> {
        let (report, id) = (&outcome.report, &outcome.report.id);
        let failure = self.failures.get(id);
        let was_unsupported = self.unsupported.contains(id) || self.missing_ops.contains(outcome.op);
        let was_untested = |rule: &String| self.untested.get(rule).is_some_and(|ids| ids.contains(id));
        match report.verdict {
            Verdict::Fail | Verdict::Error => match failure {
                Some(failure) if !outcome.never_reached_the_engine() => failure.compare(outcome),
                _ => Some(Difference::NewFailure),
            },
            Verdict::Unsupported if was_unsupported && failure.is_none() => None,
            Verdict::Unsupported => {
                Some(Difference::LostCapability(report.message.clone().unwrap_or_default()))
            }
            Verdict::Pass if was_unsupported || failure.is_some() => Some(Difference::UnexpectedPass),
            Verdict::Pass => match report.untested.iter().find(|(rule, _)| !was_untested(rule)) {
                Some((rule, why)) => Some(Difference::LostCapability(format!("{rule} is untested: {why}"))),
                None => {
                    let is_newly_tested = |rule| was_untested(rule) && !report.untested.contains_key(rule);
                    self.untested.keys().any(is_newly_tested).then_some(Difference::UnexpectedPass)
                }
            },
        }
    }

    /// The ids that it names and that no case has. A case that a filter left out is not stale.
    pub fn stale_ids(&self, corpus: &[Case]) -> BTreeSet<&str> {
        let named = self.failures.keys().chain(&self.unsupported).chain(self.untested.values().flatten());
        named.map(String::as_str).filter(|&id| corpus.iter().all(|case| case.id != id)).collect()
    }
}

impl Failure {
    fn compare(&self, outcome: &Outcome) -> Option<Difference> {
        let rules = broken_rules(outcome);
        let spell = |rules: &[String]| {
            if rules.is_empty() { "an error".into() } else { format!("breaks {}", rules.join(", ")) }
        };
        let (was, now) = if BTreeSet::from_iter(&rules) == BTreeSet::from_iter(&self.rules) {
            outcome.snapshot.first_change(&self.returned).map(|(was, now)| (was.into(), now.into()))?
        } else {
            (spell(&self.rules), spell(&rules))
        };
        Some(Difference::ChangedFailure { was, now })
    }
}

impl Outcome {
    /// A known failure never excuses this.
    pub fn never_reached_the_engine(&self) -> bool {
        let message = self.report.message.as_deref().unwrap_or_default();
        [NOT_RESTARTED, NO_REPLY].iter().any(|start| message.starts_with(start))
    }
}
