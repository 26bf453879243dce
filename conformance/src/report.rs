//! The record of a run.

use std::collections::BTreeMap;

use logitmus_fixtures::Case;
use logitmus_oracle::{Greeting, Profile};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::judge::{Finding, Judge};

pub const FORMAT: u32 = 1;

/// The record of a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// The suite that made the run.
    pub suite: Suite,
    /// The engine's name and version, and all else that it said of itself.
    #[serde(flatten)]
    pub greeting: Greeting,
    /// The profile that it was judged under.
    pub judged_under: Profile,
    /// The run was interrupted, and some cases are missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
    /// How many cases got each verdict.
    pub summary: Summary,
    /// By id.
    pub cases: Vec<CaseReport>,
}

/// The suite that made a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Suite {
    /// The version of logitmus.
    pub version: String,
    /// The SHA-256 of all the cases that were loaded, whether or not they were selected.
    pub corpus: String,
}

/// How many cases got each verdict.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub unsupported: usize,
    pub error: usize,
}

/// What a case showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The reply is right, and tests at least one of the case's rules.
    Pass,
    /// The reply breaks a rule.
    Fail,
    /// Nothing was put to the test.
    Unsupported,
    /// The engine crashed, hung, reported an error or sent no readable reply.
    Error,
}

/// One case of a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CaseReport {
    /// The case's permanent id.
    pub id: String,
    /// What it showed.
    pub verdict: Verdict,
    /// The rules that it exercises.
    pub rules: Vec<String>,
    /// Those of them that the reply says nothing about, and why. An `unsupported` case tests none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub untested: BTreeMap<String, String>,
    /// For `fail`, one example of each broken rule, the plainest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// For `unsupported` and `error`, why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl CaseReport {
    pub fn new(case: &Case) -> Self {
        Self {
            id: case.id.clone(),
            verdict: Verdict::Pass,
            rules: case.rules.iter().map(ToString::to_string).collect(),
            untested: BTreeMap::new(),
            findings: Vec::new(),
            message: None,
        }
    }

    pub fn decline(&mut self, why: String) {
        (self.verdict, self.message) = (Verdict::Unsupported, Some(why));
    }

    pub fn is_fault(&self) -> bool {
        matches!(self.verdict, Verdict::Fail | Verdict::Error)
    }

    /// Whether the case put `rule` to the test, whatever came of it.
    pub fn tests(&self, rule: &str) -> bool {
        let is_cited = self.rules.iter().any(|cited| cited == rule) && !self.untested.contains_key(rule);
        matches!(self.verdict, Verdict::Pass | Verdict::Fail)
            && (is_cited || self.findings.iter().any(|it| it.rule == rule))
    }
}

impl Report {
    pub fn new(judge: &Judge, corpus: &[Case], cases: Vec<CaseReport>, interrupted: bool) -> Self {
        let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
        let digest = Sha256::digest(serde_json::to_vec(corpus).expect("cases have only string keys"));
        Self {
            format: FORMAT,
            suite: Suite { version: env!("CARGO_PKG_VERSION").into(), corpus: hex::encode(digest) },
            greeting: judge.greeting.clone(),
            judged_under: judge.profile.clone(),
            interrupted,
            summary: Summary {
                pass: count(Verdict::Pass),
                fail: count(Verdict::Fail),
                unsupported: count(Verdict::Unsupported),
                error: count(Verdict::Error),
            },
            cases,
        }
    }
}
