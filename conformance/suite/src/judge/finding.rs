//! What the judge found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use logitmus_protocol::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pooled::{Pool, Power};

/// One way in which a reply breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The id of the rule.
    pub rule: String,
    /// Where the reply first differs, such as `step 3, slot 1`.
    pub place: String,
    /// What the specification gives there.
    pub expected: String,
    /// What the engine gave.
    pub saw: String,
    /// The cause, where the reply shows one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl Finding {
    pub fn new(rule: Rule, place: impl Display, expected: impl Display, saw: impl Display) -> Self {
        Self {
            rule: rule.id().into(),
            place: place.to_string(),
            expected: expected.to_string(),
            saw: saw.to_string(),
            cause: None,
        }
    }

    /// The number of the output that its place names.
    pub fn output(&self) -> Option<usize> {
        self.place.split_once("output ")?.1.split([' ', ',']).next()?.parse().ok()
    }

    pub fn because(self, cause: impl Display) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }
}

/// All that the judge learnt from one reply.
#[derive(Debug, Default)]
pub struct Examination {
    pub findings: Vec<Finding>,
    /// What the engine returned where it was wrong, for a baseline. It leaves out what may lawfully vary.
    pub snapshot: Vec<String>,
    /// How far a real number of the snapshot may move by rounding alone, relative to the larger of it and 1.
    pub noise: f64,
    /// The rules that some part of the reply was held to.
    checked: BTreeSet<Rule>,
    /// The rules whose subject the request has. Whether a break would change this reply, only its case can say.
    exposed: BTreeSet<Rule>,
    /// The rules that the engine gives no sight of, and why. They are never checked.
    pub untested: BTreeMap<Rule, String>,
    /// Why a rule was passed over in some part of the reply. Another part may still check it.
    pub passed_over: BTreeMap<Rule, &'static str>,
    /// Why the reply could be neither accepted nor faulted.
    pub undecided: Option<String>,
    /// The seeded draws so far.
    pub(super) pool: Pool,
    /// What they could show, once they have been judged together.
    pub power: Option<Power>,
}

impl Examination {
    pub fn find(&mut self, finding: Finding) {
        let line = format!("{}: {}", finding.place, finding.saw);
        self.find_with(finding, [line]);
    }

    pub fn find_any(&mut self, finding: Option<Finding>) {
        finding.into_iter().for_each(|finding| self.find(finding));
    }

    /// For a finding whose own words say too little or too much for a snapshot.
    pub fn find_with(&mut self, finding: Finding, snapshot: impl IntoIterator<Item = String>) {
        self.snapshot.extend(snapshot);
        // One example of a broken rule is enough to read.
        if self.findings.iter().all(|earlier| earlier.rule != finding.rule) {
            self.findings.push(finding);
        }
    }

    /// Takes over what was learnt from one part of the reply on its own.
    pub(crate) fn absorb(&mut self, part: Self) {
        self.snapshot.extend(part.snapshot);
        part.findings.into_iter().for_each(|finding| self.find_with(finding, []));
        self.noise = self.noise.max(part.noise);
        self.power = self.power.or(part.power);
        self.checked.extend(part.checked);
        self.exposed.extend(part.exposed);
        self.untested.extend(part.untested);
        self.passed_over.extend(part.passed_over);
        self.undecided = self.undecided.take().or(part.undecided);
    }

    /// Whether the reply was judged in full, and passed.
    pub(crate) fn is_clean(&self) -> bool {
        self.findings.is_empty() && self.undecided.is_none()
    }

    pub fn check(&mut self, rule: Rule) {
        self.checked.insert(rule);
    }

    pub(crate) fn withdraw(&mut self, rules: &[Rule]) {
        self.checked.retain(|rule| !rules.contains(rule));
    }

    pub fn expose(&mut self, rules: impl IntoIterator<Item = Rule>) {
        self.exposed.extend(rules);
    }

    /// The rules that the reply was put to the test of, given those that its case is built to provoke.
    pub fn tested(&self, cited: &[Rule]) -> BTreeSet<Rule> {
        let provoked = cited.iter().filter(|rule| self.exposed.contains(rule));
        self.checked
            .iter()
            .chain(provoked)
            .copied()
            .filter(|rule| !self.untested.contains_key(rule))
            .collect()
    }

    pub fn leave_untested(&mut self, rule: Rule, why: &str) {
        self.untested.entry(rule).or_insert_with(|| why.into());
    }

    /// Whether a list has the length that the request calls for; a finding if not.
    pub fn has_length(&mut self, field: impl Display, actual: usize, expected: usize) -> bool {
        if actual != expected {
            let entries = |count| format!("{count} entries");
            self.find(Finding::new(Rule::ProtocolReplyShape, field, entries(expected), entries(actual)));
        }
        actual == expected
    }
}
