//! The record of one case.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use logitmus_fixtures::Case;
use logitmus_protocol::Rule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::retry::Retry;
use crate::judge::{Examination, Finding, Power, precedence};
use crate::link::{Breakdown, ErrorKind};
use crate::picture::Picture;
use crate::snapshot::Snapshot;

/// What a baseline made of a case that failed, or that differs from it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// A known failure, and its bugs or its reason in a line.
    Known(String),
    /// The case is newer than the baseline, and would have differed in this way.
    HeldBack(String),
    /// It differs in this way, which fails the run.
    Differs(String),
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
    /// The operation that it asks for.
    pub op: String,
    /// It runs only under `--scale`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scale: bool,
    /// What it showed.
    pub verdict: Verdict,
    /// The rules that it exercises.
    pub rules: Vec<String>,
    /// Those of them that the reply says nothing about, and why. An `unsupported` case tests none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub untested: BTreeMap<String, String>,
    /// Those of them that the engine could have shown, and that no part of this reply put to the test; and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unchecked: BTreeMap<String, String>,
    /// For `pass`, the rules that the judge held the reply to, cited or not. The first release did not record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked: Option<BTreeSet<String>>,
    /// For a `pass` on seeded draws, how small an error they would have shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power: Option<Power>,
    /// The case's own `count`, if the engine's `draw_budget` lowered it. A pass is then not that of the full test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub full_count: Option<usize>,
    /// For `fail`, one example of each broken rule, the plainest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// For `fail`, the rules of `findings` before halves of the batch and shorter chains were asked, if those
    /// changed them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules_before_narrowing: Vec<String>,
    /// For a `fail` or an `error` that the case alone may not repeat, what a fresh process made of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// For `unsupported` and `error`, why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// For `error`, its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<ErrorKind>,
    /// For `fail` and `error`, the bug that the case is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<String>,
    /// For `fail` and `error`, what a baseline keeps of the reply.
    #[serde(default, skip_serializing_if = "Snapshot::is_empty")]
    pub returned: Snapshot,
    /// For `pass`, the rules that the reply would break under the reference profile, each with the choices
    /// that make it right.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub by_choice: BTreeMap<String, BTreeSet<String>>,
    /// What the baseline made of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Standing>,
    /// For a known failure, the ids of its bugs among the report's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bugs: Vec<String>,
    /// For a beam search or a draft tree that fails, the part around the first difference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub picture: Option<Picture>,
}

impl CaseReport {
    pub fn new(case: &Case, op: &str) -> Self {
        Self {
            id: case.id.clone(),
            op: op.into(),
            scale: case.scale,
            verdict: Verdict::Pass,
            rules: case.rules.iter().map(ToString::to_string).collect(),
            untested: BTreeMap::new(),
            unchecked: BTreeMap::new(),
            checked: None,
            power: None,
            full_count: None,
            findings: Vec::new(),
            rules_before_narrowing: Vec::new(),
            retry: None,
            message: None,
            error: None,
            purpose: None,
            returned: Snapshot::default(),
            by_choice: BTreeMap::new(),
            baseline: None,
            bugs: Vec::new(),
            picture: None,
        }
    }

    /// The engine gave no usable reply.
    pub fn of_error(case: &Case, op: &str, Breakdown { kind, message }: Breakdown) -> Self {
        // The rest is the engine's log, which may differ from run to run.
        let headline = message.lines().next().unwrap_or_default().to_owned();
        Self {
            verdict: Verdict::Error,
            message: Some(message),
            error: Some(kind),
            purpose: Some(case.purpose.clone()),
            returned: Snapshot::of_error(headline),
            ..Self::new(case, op)
        }
    }

    /// Takes in what the judge made of the reply.
    pub fn conclude(&mut self, case: &Case, exam: Examination) {
        let is_broken = |rule: &Rule| exam.findings.iter().any(|finding| finding.rule == rule.id());
        let untested = case
            .rules
            .iter()
            .filter(|rule| !is_broken(rule))
            .filter_map(|rule| Some((rule.to_string(), exam.untested.get(rule)?.clone())));
        self.untested = BTreeMap::from_iter(untested);
        if !exam.findings.is_empty() {
            (self.verdict, self.findings) = (Verdict::Fail, exam.findings);
            precedence::order(&mut self.findings);
            self.returned = Snapshot::new(exam.snapshot, exam.noise);
            self.purpose = Some(case.purpose.clone());
            return;
        }
        let tested = exam.tested(&case.rules);
        let why = |rule: &Rule| {
            exam.passed_over.get(rule).unwrap_or(&"nothing in the reply puts it to the test").to_string()
        };
        let unchecked =
            case.rules.iter().filter(|rule| !tested.contains(rule) && !exam.untested.contains_key(rule));
        self.unchecked = unchecked.map(|rule| (rule.to_string(), why(rule))).collect();
        if case.rules.iter().any(|rule| tested.contains(rule)) {
            self.power = exam.power;
            self.checked = Some(tested.iter().map(ToString::to_string).collect());
        } else {
            self.decline(self.not_tested()[&self.rules[0]].clone());
        }
    }

    pub fn decline(&mut self, why: String) {
        (self.verdict, self.message) = (Verdict::Unsupported, Some(why));
    }

    /// The cited rules that it does not test, and why.
    pub fn not_tested(&self) -> BTreeMap<&String, &String> {
        self.untested.iter().chain(&self.unchecked).collect()
    }

    /// As the first release saw it, which took a rule to be tested unless it is in `untested`.
    pub fn in_first_release_terms(&self) -> Self {
        let mut case = Self { unchecked: BTreeMap::new(), checked: None, ..self.clone() };
        if self.verdict == Verdict::Unsupported && !self.unchecked.is_empty() {
            (case.verdict, case.message) = (Verdict::Pass, None);
        }
        if let Some(first) = self.findings.first().filter(|_| !self.rules_before_narrowing.is_empty()) {
            let finding = |rule: String| {
                let kept = self.findings.iter().find(|finding| finding.rule == rule).cloned();
                kept.unwrap_or_else(|| Finding { rule, cause: None, ..first.clone() })
            };
            case.findings = case.rules_before_narrowing.drain(..).map(finding).collect();
        }
        case
    }

    pub fn is_fault(&self) -> bool {
        matches!(self.verdict, Verdict::Fail | Verdict::Error)
    }

    pub fn fails_the_run(&self) -> bool {
        self.baseline.as_ref().map_or(self.is_fault(), |standing| matches!(standing, Standing::Differs(_)))
    }

    /// No baseline excuses this.
    pub fn never_reached_the_engine(&self) -> bool {
        self.error.is_some_and(ErrorKind::never_reached_the_engine)
    }

    /// A report of the first release has no `error`, and tells two of its kinds by the start of `message`.
    pub(super) fn migrate(&mut self) {
        let message = self.message.as_deref().unwrap_or_default();
        let starts = [
            ("the engine was not started again", ErrorKind::NotRestarted),
            ("the file has no usable reply", ErrorKind::NotRecorded),
        ];
        let worded = starts.into_iter().find(|(start, _)| message.starts_with(start));
        self.error = self.error.or(worded.map(|(_, kind)| kind));
    }

    pub fn cites(&self, rule: &str) -> bool {
        self.rules.iter().any(|cited| cited == rule)
    }

    pub fn breaks(&self, rule: &str) -> bool {
        self.findings.iter().any(|finding| finding.rule == rule)
    }

    pub fn upholds(&self, rule: &str) -> bool {
        let by_citation = || self.cites(rule) && !self.untested.contains_key(rule);
        self.verdict == Verdict::Pass
            && self.checked.as_ref().map_or_else(by_citation, |checked| checked.contains(rule))
    }

    /// A case that fails settles only the rules that it breaks: one fault may hide another.
    pub fn tests(&self, rule: &str) -> bool {
        self.upholds(rule) || self.breaks(rule)
    }

    /// The flags that select the case, and any earlier ones that its failure needs.
    pub fn selection(&self) -> Vec<&str> {
        match &self.retry {
            Some(retry) => Vec::from_iter(retry.selection.iter().map(String::as_str)),
            None => ["--filter", &self.id].into_iter().chain(self.scale.then_some("--scale")).collect(),
        }
    }

    /// The command that repeats the case, given the subcommand and the words that open its engine.
    pub fn repeat_command(&self, verb: &str, fixtures: Option<&Path>, engine: &[String]) -> String {
        let folder = fixtures.map(Path::to_string_lossy);
        let words = ["logitmus", verb]
            .into_iter()
            .chain(self.selection())
            .chain(folder.iter().flat_map(|folder| ["--fixtures", folder.as_ref()]))
            .chain(engine.iter().map(String::as_str));
        // Quoting fails only on a NUL, which no argument holds.
        shlex::try_join(words).unwrap_or_default()
    }

    /// For a report that has no `command`.
    pub fn repeat_hint(&self) -> String {
        let engine =
            if logitmus_fixtures::is_in_server_area(&self.id) { ["--url", "URL"] } else { ["--", "COMMAND"] };
        self.repeat_command("run", None, &engine.map(String::from))
    }
}
