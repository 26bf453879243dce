//! The record of a run.

mod bug;
mod case;
#[doc(hidden)]
pub mod choices;
mod reasons;
mod retry;

use std::collections::BTreeMap;
use std::path::Path;

use logitmus_fixtures::Case;
use logitmus_protocol::file::{self, Document};
use logitmus_protocol::{Greeting, Profile};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::judge::Judge;
use crate::show;

pub use bug::{Bug, Certainty};
pub use case::{CaseReport, Standing, Verdict};
pub use choices::departures;
pub use reasons::commonest;
pub use retry::{Retry, RetryOutcome};

pub const FORMAT: u32 = 1;
/// A report keeps the pictures of the first few cases that break each rule.
pub const PICTURES_PER_RULE: usize = 5;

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
    /// The part of a run that this is, if it is not the whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// How many cases `--filter`, `--from` and `--until` left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filtered_out: Option<usize>,
    /// The words of a command that runs the same engine, without those that select cases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// What fails the run, besides its cases: stale entries of the baseline, required rules left untested.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objections: Vec<String>,
    /// The bugs that its known failures show, from the baseline.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bugs: BTreeMap<String, Bug>,
    /// The baseline's other bugs, which no case of this run shows.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_bugs: BTreeMap<String, Bug>,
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

/// One part of a run that was split.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Which part, from 1.
    pub index: usize,
    /// Of how many.
    pub count: usize,
    /// The SHA-256 of the ids of the whole run.
    pub selection: String,
}

/// How many cases got each verdict.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub pass: usize,
    pub fail: usize,
    pub unsupported: usize,
    pub error: usize,
}

impl Suite {
    pub fn of(corpus: &[Case]) -> Self {
        let digest = Sha256::digest(serde_json::to_vec(corpus).expect("cases have only string keys"));
        Self { version: env!("CARGO_PKG_VERSION").into(), corpus: hex::encode(digest) }
    }
}

impl Shard {
    pub fn digest<'a>(ids: impl Iterator<Item = &'a str>) -> String {
        hex::encode(Sha256::digest(Vec::from_iter(ids).join("\n")))
    }
}

impl Report {
    pub fn new(judge: &Judge, corpus: &[Case], cases: Vec<CaseReport>, interrupted: bool) -> Self {
        let mut report = Self {
            format: FORMAT,
            suite: Suite::of(corpus),
            greeting: judge.greeting.clone(),
            judged_under: judge.profile.clone(),
            interrupted,
            shard: None,
            filtered_out: None,
            command: Vec::new(),
            objections: Vec::new(),
            bugs: BTreeMap::new(),
            other_bugs: BTreeMap::new(),
            summary: Summary::default(),
            cases,
        };
        report.settle();
        report
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut report: Self = Document::json(path, &file::read(path)?)?.convert(FORMAT)?;
        report.cases.iter_mut().for_each(CaseReport::migrate);
        report.settle();
        if let Some(pair) = report.cases.windows(2).find(|pair| pair[0].id == pair[1].id) {
            anyhow::bail!("{}: the case {} is there twice", path.display(), pair[0].id);
        }
        Ok(report)
    }

    /// The engine's name and version.
    pub fn title(&self) -> String {
        show::line(&format!("{} {}", self.greeting.engine.name, self.greeting.engine.version))
    }

    pub fn bugs_of<'a>(&'a self, case: &'a CaseReport) -> impl Iterator<Item = &'a Bug> {
        case.bugs.iter().filter_map(|id| self.bugs.get(id))
    }

    /// Why no case tested `rule`: the reason that most of its cases give.
    pub fn why_untested(&self, rule: &str) -> &str {
        let citing = self.cases.iter().filter(|case| case.cites(rule));
        let reasons = commonest(citing.map(|case| case.why_untested(Some(rule))));
        reasons.first().map_or("none of its cases was run", |(why, _)| why)
    }

    /// The command that runs one of its cases again, if the report has a `command`.
    pub fn repeat_command(&self, case: &CaseReport) -> Option<String> {
        let words = Vec::from_iter(self.command.iter().map(String::as_str));
        let (own, adapter) = words.split_at(words.iter().position(|&it| it == "--").unwrap_or(words.len()));
        shlex::try_join([own, &case.selection(), adapter].concat()).ok().filter(|_| !own.is_empty())
    }

    /// Sorts and counts the cases, and drops surplus pictures.
    pub fn settle(&mut self) {
        self.cases.sort_by(|left, right| left.id.cmp(&right.id));
        let count = |verdict| self.cases.iter().filter(|case| case.verdict == verdict).count();
        self.summary = Summary {
            pass: count(Verdict::Pass),
            fail: count(Verdict::Fail),
            unsupported: count(Verdict::Unsupported),
            error: count(Verdict::Error),
        };
        let mut pictured = BTreeMap::<String, usize>::new();
        for case in self.cases.iter_mut().filter(|case| case.picture.is_some()) {
            let mut is_wanted = false;
            for finding in &case.findings {
                let so_far = pictured.entry(finding.rule.clone()).or_default();
                *so_far += 1;
                is_wanted |= *so_far <= PICTURES_PER_RULE;
            }
            case.picture.take_if(|_| !is_wanted);
        }
    }
}
