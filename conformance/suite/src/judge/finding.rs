//! What the judge found.

use std::collections::BTreeMap;
use std::fmt::Display;

use logitmus_protocol::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// The likely cause.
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
    /// The rules that the reply says nothing about, and why.
    pub untested: BTreeMap<Rule, String>,
    /// Why the reply could be neither accepted nor faulted.
    pub undecided: Option<String>,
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
