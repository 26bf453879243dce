//! Whether a known bug explains a failure. See "Gating on new bugs" in `docs/fuzzing.md`.
//!
//! A bug's examples are its failing cases with the failure's operation and first rule. Each feature of an example is
//! taken out in turn, to find those that it needs. The bug explains a failure that needs every feature that all its
//! examples need, and no feature that none of them needs.

use std::collections::{BTreeMap, BTreeSet};

use logitmus_analysis::batch::Size;
use logitmus_analysis::features::Features;
use logitmus_fixtures::Case;
use logitmus_protocol::Rule;
use logitmus_suite::baseline::Baseline;
use logitmus_suite::report::CaseReport;
use logitmus_suite::runner::Runner;

use super::shrink::{Failure, Shrinker};
use super::store::Kind;
use super::trial::{self, Trial};
use crate::interrupt;

/// To work out the features of a larger tree can take minutes, and the fuzzer draws none.
const MOST_NODES: usize = 4096;

/// The failing cases of the known bugs, and how many failures each bug has explained.
pub(crate) struct Known {
    baseline: Baseline,
    /// The smallest first.
    examples: Vec<Example>,
    verdicts: BTreeMap<(Kind, bool), Option<String>>,
    pub counts: BTreeMap<String, usize>,
}

/// A case that is known to fail.
pub(crate) struct Example {
    bug: String,
    case: Case,
    trial: Trial,
    /// The rules that it is said to break; none for an error.
    rules: Vec<String>,
    /// Absent until the engine has been asked.
    study: Option<Study>,
}

#[derive(Default)]
struct Study {
    /// The rules that it breaks, or the kind of its error. None if it no longer fails as it did.
    faults: BTreeSet<String>,
    needs: Features,
}

/// What a bug's examples need: all of them, and any of them.
struct Bounds {
    least: Features,
    most: Features,
}

impl Example {
    /// None for a case that is not one valid request, such as the fuzzer might send.
    pub(crate) fn new(bug: String, case: &Case, rules: Vec<String>) -> Option<Self> {
        let is_a_message = case.http.as_ref().is_some_and(|http| http.message.is_some());
        if !case.before.is_empty() || !case.crowd.is_empty() || is_a_message || case.scale {
            return None;
        }
        let request = case.request();
        (Size::of(&request).nodes <= MOST_NODES && request.without_schemas().validate().is_ok()).then(|| {
            let endpoint = case.http.as_ref().map(|http| http.endpoint.unwrap_or_default());
            let trial = Trial { endpoint, ..Trial::new(request.into_owned(), case.relation) };
            Self { bug, case: case.clone(), trial, rules, study: None }
        })
    }

    /// The fuzzer's own file cites the rule about refusals for an error, and for a broken relation.
    fn may_show(&self, faults: &BTreeSet<String>) -> bool {
        let has_no_rule = self.rules.iter().all(|rule| rule == Rule::RequestValidIsAnswered.id());
        faults.iter().any(|it| self.rules.contains(it) || (has_no_rule && Rule::from_id(it).is_none()))
    }

    fn study(&mut self, runner: &mut Runner, baseline: &Baseline) -> &Study {
        self.study.get_or_insert_with(|| {
            // If it now fails in another way, it may show the very bug that is new.
            let report = runner.run(&self.case).report;
            if !report.is_fault() || (baseline.knows(&report) && baseline.compare(&report).is_some()) {
                return Study::default();
            }
            let mut faults = BTreeSet::from_iter(self.rules.iter().cloned());
            // One that is near a tie cannot be shrunk fairly, so it is taken as it stands.
            let Some(outcome) = self.trial.run(runner) else {
                return Study { faults, needs: self.trial.features() };
            };
            let Some(fault) = trial::fault(&outcome.report) else { return Study::default() };
            faults.extend(rules_of(&outcome.report).chain([fault.clone()]));
            let failure = Failure { trial: self.trial.clone(), outcome, fault };
            let mut shrinker = Shrinker::new(runner, &interrupt::happened, failure);
            // One feature may be needed only for as long as another is there.
            shrinker.drop_features();
            shrinker.drop_features();
            Study { faults, needs: shrinker.best.trial.features() }
        })
    }
}

fn rules_of(report: &CaseReport) -> impl Iterator<Item = String> {
    report.findings.iter().map(|finding| finding.rule.clone())
}

impl Known {
    pub(crate) fn new(baseline: Baseline, mut examples: Vec<Example>) -> Self {
        examples.sort_by_cached_key(|example| example.trial.weight().0);
        Self { baseline, examples, verdicts: BTreeMap::new(), counts: BTreeMap::new() }
    }

    /// Counts the failure if a bug explains it. One whose shrinking `was_cut_short` may have needless features.
    pub(crate) fn explains(&mut self, runner: &mut Runner, failure: &Failure, was_cut_short: bool) -> bool {
        let key = (Kind::of(failure), was_cut_short);
        if !self.verdicts.contains_key(&key) {
            let bug = self.find_bug(runner, failure, was_cut_short);
            self.verdicts.insert(key.clone(), bug);
        }
        self.verdicts[&key].clone().map(|bug| *self.counts.entry(bug).or_default() += 1).is_some()
    }

    /// Each example can only widen its bug's bounds, so they are studied just until some bounds hold the failure.
    fn find_bug(&mut self, runner: &mut Runner, failure: &Failure, was_cut_short: bool) -> Option<String> {
        let (op, needs) = (failure.trial.request.op(), failure.trial.features());
        let mut faults = BTreeSet::from([failure.fault.clone()]);
        // A baseline has the rule that `run` names, which may be narrower.
        if Rule::from_id(&failure.fault).is_some() {
            let case = failure.trial.case(String::new(), String::new(), Rule::RequestValidIsAnswered);
            faults.extend(rules_of(&runner.run(&case).report).take(1));
        }
        let mut bugs = BTreeMap::<String, Bounds>::new();
        let alike = self.examples.iter_mut().filter(|it| it.trial.request.op() == op && it.may_show(&faults));
        for example in alike {
            let (bug, has) = (example.bug.clone(), example.trial.features());
            let is_no_help = bugs.get(&bug).is_some_and(|bounds| {
                bounds.least.is_subset(&needs) && needs.difference(&bounds.most).all(|it| !has.contains(it))
            });
            if is_no_help {
                continue;
            }
            let study = example.study(runner, &self.baseline);
            if study.faults.is_disjoint(&faults) {
                continue;
            }
            let first = || Bounds { least: study.needs.clone(), most: Features::new() };
            let bounds = bugs.entry(bug.clone()).or_insert_with(first);
            bounds.least.retain(|feature| study.needs.contains(feature));
            bounds.most.extend(&study.needs);
            if bounds.least.is_subset(&needs) && (was_cut_short || needs.is_subset(&bounds.most)) {
                return Some(bug);
            }
        }
        None
    }
}
