//! An engine's known failures and gaps, as sorted text. A run passes if it matches them exactly.

mod bugs;
mod compare;
pub mod conditions;
mod read;
mod update;

use std::collections::{BTreeMap, BTreeSet};

use logitmus_protocol::Engine;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::{Bug, CaseReport};
use conditions::Conditions;

pub use compare::Difference;

const FORMAT: u32 = 2;
const HEADER: &str = "\
# Known failures and gaps. Name each bug once, as [bugs.ID] with a `title`, and put its ID in the `bugs` of its failures.
# `logitmus run --write-baseline` keeps those, `notes`, `erratic` and each `reason`, and rewrites the rest.
";

/// An engine's known failures and gaps. The file is TOML.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// The version of this format.
    format: u32,
    /// What a reader of the bugs should know first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notes: Option<String>,
    /// The operations that the backend does not drive.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    missing_ops: BTreeSet<String>,
    /// The cases of other operations that are `unsupported`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unsupported: BTreeSet<String>,
    /// The cases that have not run since the file was of format 1. They are still compared as it compared them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    not_upgraded: BTreeSet<String>,
    /// The engine that it was last written for. Another name or version is no difference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// What the handshake and the profile say that decides what passes, where it is not the default.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    conditions: Conditions,
    /// The known bugs, by an id of your choice.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bugs: BTreeMap<String, Bug>,
    /// The cases that may pass or fail in any way, each with the reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    erratic: BTreeMap<String, String>,
    /// The cases that are `fail` or `error`, by id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    failures: BTreeMap<String, Failure>,
    /// For each rule, the passing cases that cite it and leave it untested.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    untested: BTreeMap<String, BTreeSet<String>>,
    /// The cases that pass. They are listed only so that a case that is named nowhere is known to be new.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    passing: Option<Passing>,
    /// For a failure whose `returned` ends in a digest, the real numbers of the lines that the digest stands for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    numbers: BTreeMap<String, String>,
}

/// The cases that pass. It is a table so that it comes after all that a person must read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Passing {
    /// Their ids.
    cases: BTreeSet<String>,
}

/// One known failure.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Failure {
    /// The ids of its bugs. They are kept for as long as the case fails.
    #[serde(default)]
    bugs: Vec<String>,
    /// What there is to say of this case alone. Format 1 needs it, and has no `bugs`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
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

impl Baseline {
    pub fn to_text(&self) -> anyhow::Result<String> {
        Ok(HEADER.to_owned() + &toml::to_string_pretty(self)?)
    }

    fn is_in_format_1(&self, id: &str) -> bool {
        self.format == 1 || self.not_upgraded.contains(id)
    }

    /// The ids of the cases that it lets fail, or leave something untested.
    fn excused(&self) -> impl Iterator<Item = &String> {
        let gaps = self.unsupported.iter().chain(self.untested.values().flatten());
        self.failures.keys().chain(self.erratic.keys()).chain(gaps)
    }
}
