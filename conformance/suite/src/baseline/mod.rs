//! An engine's known failures and gaps, as sorted text. A run passes if it matches them exactly.

mod compare;
mod read;

use std::collections::{BTreeMap, BTreeSet};

use logitmus_fixtures::Case;
use logitmus_protocol::Request;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::{CaseReport, Report, Verdict};

pub use compare::Difference;

const FORMAT: u32 = 1;
const HEADER: &str =
    "# Known failures and gaps. Edit each `reason`; `logitmus run --write-baseline` rewrites the rest.\n";

/// An engine's known failures and gaps. The file is TOML.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// The version of this format.
    format: u32,
    /// The operations that the engine does not offer.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    missing_ops: BTreeSet<String>,
    /// The cases of other operations that are `unsupported`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unsupported: BTreeSet<String>,
    /// For each rule, the passing cases that cite it and leave it untested.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    untested: BTreeMap<String, BTreeSet<String>>,
    /// The cases that are `fail` or `error`, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    failures: BTreeMap<String, Failure>,
    /// The cases that pass. They are listed only so that a case that is named nowhere is known to be new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    passing: Option<Passing>,
}

/// The cases that pass. It is a table so that it comes last, after all that a person must read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Passing {
    /// Their ids.
    cases: BTreeSet<String>,
}

/// One known failure.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Failure {
    /// Why it is accepted. It is kept for as long as the case breaks the same rules.
    reason: String,
    /// The rules that it breaks. None for an `error`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    rules: Vec<String>,
    /// What the engine returned, where it was wrong.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    returned: Vec<String>,
}

fn broken_rules(case: &CaseReport) -> Vec<String> {
    BTreeSet::from_iter(case.findings.iter().map(|finding| finding.rule.clone())).into_iter().collect()
}

impl Default for Baseline {
    fn default() -> Self {
        let (missing_ops, unsupported, untested, failures) = Default::default();
        Self { format: FORMAT, missing_ops, unsupported, untested, failures, passing: None }
    }
}

impl Baseline {
    pub fn to_text(&self) -> anyhow::Result<String> {
        Ok(HEADER.to_owned() + &toml::to_string_pretty(self)?)
    }

    /// Takes in a run. Entries for cases of `corpus` that did not run are kept, and so are reasons.
    pub fn update(&mut self, report: &Report, corpus: &[Case]) {
        let mut earlier = self.failures.clone();
        let ran: BTreeSet<&String> = report.cases.iter().map(|case| &case.id).collect();
        let known: BTreeSet<&String> = corpus.iter().map(|case| &case.id).collect();
        let stays = |id: &String| !ran.contains(id) && known.contains(id);
        self.failures.retain(|id, _| stays(id));
        self.unsupported.retain(stays);
        let passing = &mut self.passing.get_or_insert_default().cases;
        passing.retain(stays);
        self.untested.values_mut().for_each(|ids| ids.retain(stays));
        let is_missing = |op: &&&str| !report.greeting.ops.iter().any(|offered| offered == **op);
        self.missing_ops = Request::OPS.iter().filter(is_missing).map(ToString::to_string).collect();

        for case in &report.cases {
            let id = &case.id;
            match case.verdict {
                Verdict::Pass => {
                    passing.insert(id.clone());
                    for rule in case.untested.keys() {
                        self.untested.entry(rule.clone()).or_default().insert(id.clone());
                    }
                }
                Verdict::Unsupported if self.missing_ops.contains(&case.op) => {}
                Verdict::Unsupported => {
                    self.unsupported.insert(id.clone());
                }
                Verdict::Fail | Verdict::Error => {
                    self.failures.insert(id.clone(), Failure::of(case, earlier.remove(id)));
                }
            }
        }
        self.untested.retain(|_, ids| !ids.is_empty());
    }
}

impl Failure {
    fn of(case: &CaseReport, earlier: Option<Self>) -> Self {
        let (rules, returned) = (broken_rules(case), case.returned.lines.clone());
        match earlier.filter(|earlier| earlier.rules == rules) {
            // Noise is no reason to touch a line that someone has reviewed.
            Some(earlier) if case.returned.first_change(&earlier.returned).is_none() => earlier,
            Some(earlier) => Self { returned, ..earlier },
            None => {
                let first = case.findings.first();
                let summary =
                    first.map(|it| format!("{}: expected {}, saw {}", it.place, it.expected, it.saw));
                let reason = summary.or(returned.first().cloned()).filter(|reason| !reason.trim().is_empty());
                Self { reason: reason.unwrap_or("the engine reports an error".into()), rules, returned }
            }
        }
    }
}
