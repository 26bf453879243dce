//! Which cases show which bugs, and how many cases there are of each verdict.

use logitmus_fixtures::Case;
use logitmus_protocol::Rule;

use super::{Baseline, Failure};
use crate::report::Summary;

impl Baseline {
    /// The ids of a known failure's bugs.
    pub fn bugs_of(&self, id: &str) -> &[String] {
        self.failures.get(id).map_or(&[], |failure| &failure.bugs)
    }

    /// The id of each known failure, and the rules that it breaks.
    pub fn failures(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.failures.iter().map(|(id, failure)| (id.as_str(), &failure.rules[..]))
    }

    pub fn cases_of(&self, bug: &str) -> Vec<&str> {
        let has_it = |id: &&str| self.bugs_of(id).iter().any(|its| its == bug);
        self.failures.keys().map(String::as_str).filter(has_it).collect()
    }

    /// Whether some case of `corpus` upholds a rule or breaks it.
    pub fn tests(&self, rule: Rule, corpus: &[Case]) -> bool {
        let upholds = |case: &Case| {
            case.rules.contains(&rule)
                && self.passing.as_ref().is_some_and(|passing| passing.cases.contains(&case.id))
                && self.untested.get(rule.id()).is_none_or(|ids| !ids.contains(&case.id))
        };
        corpus.iter().any(upholds)
            || self.failures.values().flat_map(|it| &it.rules).any(|id| id == rule.id())
    }

    /// Why a case may fail, in a line.
    pub fn excuse(&self, id: &str) -> String {
        let titles = self.bugs_of(id).iter().filter_map(|bug| Some(self.bugs.get(bug)?.heading()));
        let reason = self.failures.get(id).and_then(|failure| failure.reason.clone());
        let erratic = self.erratic.get(id).map(|why| format!("erratic: {why}"));
        let parts = Vec::from_iter(titles.chain(reason).chain(erratic));
        if parts.is_empty() { "the baseline names no bug for it".into() } else { parts.join("; ") }
    }

    /// A line for each failure that has no bug, each bug that has no case, and each example that is none.
    pub fn loose_ends(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, failure) in &self.failures {
            if failure.bugs.is_empty() && !self.erratic.contains_key(id) {
                lines.push(format!("NO BUG for {id}{}", self.hint(failure)));
            }
        }
        for (id, bug) in &self.bugs {
            let cases = self.cases_of(id);
            if cases.is_empty() && bug.not_shown.is_none() {
                lines.push(format!("NO CASE for the bug {id}; delete it, or say why in `not_shown`"));
            } else if let Some(example) = bug.example.as_deref().filter(|example| !cases.contains(example)) {
                lines.push(format!("WRONG EXAMPLE of the bug {id}: {example} is not among its failures"));
            }
        }
        lines
    }

    fn hint(&self, failure: &Failure) -> String {
        let is_alike =
            |bug: &&str| self.cases_of(bug).iter().any(|id| self.failures[*id].rules == failure.rules);
        match Vec::from_iter(self.bugs.keys().map(String::as_str).filter(is_alike)).as_slice() {
            [] => String::new(),
            alike => format!("; failures of the same rules have {}", alike.join(", ")),
        }
    }

    /// The verdicts that it expects of the cases of `corpus` that it names, or whose operation is missing.
    pub fn summary(&self, corpus: &[Case]) -> Summary {
        let error = self.failures.values().filter(|failure| failure.rules.is_empty()).count();
        let is_missing = |case: &&Case| !case.scale && self.missing_ops.contains(case.request().op());
        Summary {
            pass: self.passing.as_ref().map_or(0, |passing| passing.cases.len()),
            fail: self.failures.len() - error,
            unsupported: self.unsupported.len() + corpus.iter().filter(is_missing).count(),
            error,
        }
    }
}
