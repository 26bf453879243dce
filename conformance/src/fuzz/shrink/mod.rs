//! Makes a failing request smaller, for as long as it fails in the same way.

mod edits;
mod lists;
mod scripts;
mod text;
mod values;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use logitmus_fixtures::Case;
use logitmus_protocol::Request;
use logitmus_suite::link::ErrorKind;
use logitmus_suite::runner::{Outcome, Runner};

use super::trial::{self, Trial, Weight};
use edits::Pass;

/// Effort is counted and not timed, so that a run can be repeated. A request that is sent costs this much.
pub(crate) const REQUEST: usize = 100;
/// So does each piece of this many bytes that a candidate has, sent or not.
const BYTES_A_REQUEST: usize = 100_000;
/// An engine that crashed or hung must be started again.
const LOST_ENGINE: usize = 20 * REQUEST;
/// What one failure may take in all.
const MOST_EFFORT: usize = 800 * REQUEST;

pub(crate) struct Failure {
    pub trial: Trial,
    pub outcome: Outcome,
    /// The rule that it breaks first, or the kind of its error.
    pub fault: String,
}

pub(crate) struct Shrinker<'a> {
    pub runner: &'a mut Runner,
    must_stop: &'a dyn Fn() -> bool,
    pub best: Failure,
    weight: Weight,
    pub effort: usize,
    /// The hashes of requests that did not fail in this way.
    passed: (RandomState, HashSet<u64>),
}

impl<'a> Shrinker<'a> {
    pub(crate) fn new(runner: &'a mut Runner, must_stop: &'a dyn Fn() -> bool, failure: Failure) -> Self {
        let weight = failure.trial.weight();
        Self { runner, must_stop, best: failure, weight, effort: 0, passed: Default::default() }
    }

    /// Whether it gave up before it had tried everything.
    pub(crate) fn is_spent(&self) -> bool {
        self.effort > MOST_EFFORT || (self.must_stop)()
    }

    /// Drops the features that the failure does not need, which is cheap and tells most repeats from news.
    pub(crate) fn drop_features(&mut self) {
        self.apply(&[edits::drop_features]);
    }

    /// Goes on from the lightest of these requests that fails in the same way, if any does.
    pub(crate) fn try_each(&mut self, requests: Vec<Request>) {
        for request in requests {
            self.fails(Trial::new(request, self.best.trial.relation));
        }
    }

    /// Edits the request itself. Rows are written out only once nothing else helps, since a seeded model has
    /// a row for whatever history an edit leads to.
    pub(crate) fn minimise(&mut self) {
        while self.apply(edits::STRUCTURE) || self.apply(values::PASSES) {}
    }

    /// Gives whether any edit was kept.
    fn apply(&mut self, passes: &[Pass]) -> bool {
        let mut has_shrunk = false;
        for pass in passes {
            // Each edit is made to what the ones before it left.
            for edit in pass(&self.best, &self.runner.judge.profile) {
                if self.is_spent() {
                    return false;
                }
                let mut request = self.best.trial.request.clone();
                edit(&mut request);
                let changed = Some(request).filter(|request| *request != self.best.trial.request);
                let trial = changed.map(|request| Trial::new(request, self.best.trial.relation));
                has_shrunk |= trial.is_some_and(|trial| self.fails(trial));
            }
        }
        has_shrunk
    }

    /// Whether a trial is lighter, and fails in the same way. It then becomes the best.
    fn fails(&mut self, trial: Trial) -> bool {
        let trial = Trial { endpoint: self.best.trial.endpoint, ..trial };
        let weight = trial.weight();
        let (is_lighter, hash) = (weight < self.weight, self.passed.0.hash_one(&weight.1));
        self.effort += 1 + REQUEST * weight.1.len() / BYTES_A_REQUEST;
        if !is_lighter || self.passed.1.contains(&hash) {
            return false;
        }
        let outcome = trial.run(self.runner);
        self.effort += outcome.as_ref().map_or(0, effort_of);
        // An interrupt may reach the engine too, and look like a crash.
        let is_same = |it: &Outcome| {
            trial::fault(&it.report).as_ref() == Some(&self.best.fault) && !crate::interrupt::happened()
        };
        let Some(outcome) = outcome.filter(is_same) else {
            self.passed.1.insert(hash);
            return false;
        };
        (self.best.trial, self.best.outcome, self.weight) = (trial, outcome, weight);
        true
    }
}

/// The smallest request that fails as a case does. None if the case's request does not fail by itself.
pub(crate) fn shrunk(
    runner: &mut Runner,
    case: &Case,
    must_stop: &dyn Fn() -> bool,
) -> Option<(Trial, Outcome)> {
    let trial = Trial::new(case.request().into_owned(), case.relation);
    let outcome = trial.run(runner)?;
    let fault = trial::fault(&outcome.report)?;
    let mut shrinker = Shrinker::new(runner, must_stop, Failure { trial, outcome, fault });
    shrinker.minimise();
    Some((shrinker.best.trial, shrinker.best.outcome))
}

pub(crate) fn effort_of(outcome: &Outcome) -> usize {
    if outcome.report.error == Some(ErrorKind::Lost) { LOST_ENGINE } else { REQUEST }
}
