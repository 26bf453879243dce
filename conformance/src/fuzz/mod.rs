//! Draws requests, judges the engine's answers, and keeps the smallest failures. See `docs/fuzzing.md`.

mod known;
mod repertoire;
mod server;
mod shrink;
mod source;
mod store;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use logitmus_protocol::Reply;
use logitmus_suite::relations;
use logitmus_suite::report::Verdict;
use logitmus_suite::runner::{Outcome, Runner};

use crate::interrupt;
use shrink::{Failure, Shrinker};
use source::{Drawn, Source};
use store::Kind;

pub(crate) use known::{Example, Known};
pub(crate) use shrink::shrunk;
pub(crate) use store::{Kept, Store};

/// The percentage of a run's effort that shrinking may have had, for a failure to be shrunk that a kept one
/// may explain; and for one that starts where another did. A failure that none explains is always shrunk.
const SHARE_FOR_DOUBTS: usize = 50;
const SHARE_FOR_REPEATS: usize = 25;

/// What became of the requests of one operation.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The replies that passed or failed.
    pub judged: usize,
    /// Those of them that broke a rule or a relation.
    pub failed: usize,
    pub errors: usize,
    /// Too near a tie to be judged.
    pub dropped: usize,
    pub unsupported: usize,
}

pub(crate) struct Campaign<'a> {
    runner: &'a mut Runner,
    source: Source,
    pub store: Store,
    /// With this, the store gets only what no known bug explains.
    pub known: Option<Known>,
    pub tallies: BTreeMap<&'static str, Tally>,
    /// How often each relation was put to the test.
    pub relations: BTreeMap<&'static str, usize>,
    /// Why the engine cannot be asked any more.
    pub lost: Option<String>,
    /// The kinds of the failures that were shrunk, once their needless features had been dropped.
    pursued: BTreeSet<Kind>,
    effort: usize,
    effort_of_shrinking: usize,
}

impl<'a> Campaign<'a> {
    /// `ops` is not empty.
    pub(crate) fn new(
        runner: &'a mut Runner,
        seed: u64,
        ops: &[&'static str],
        store: Store,
        is_a_server: bool,
    ) -> Self {
        let server = is_a_server.then(|| runner.judge.profile.server.clone().unwrap_or_default());
        Self {
            source: Source::new(seed, ops, &runner.judge.greeting, server.as_deref()),
            runner,
            store,
            known: None,
            tallies: ops.iter().map(|&op| (op, Tally::default())).collect(),
            relations: BTreeMap::new(),
            lost: None,
            pursued: BTreeSet::new(),
            effort: 0,
            effort_of_shrinking: 0,
        }
    }

    /// The features that the engine declined for an operation, and never answered.
    pub(crate) fn lacking(&self, op: &str) -> Vec<&str> {
        self.source.repertoire.lacking(op)
    }

    /// Tries one request, and gives the failure that it led to if that is the smallest of its kind so far.
    /// Shrinking ends early once it `must_stop`.
    pub(crate) fn step(&mut self, must_stop: &dyn Fn() -> bool) -> anyhow::Result<Option<&Kept>> {
        let mut drawn = self.source.next();
        let outcome = self.examine(&mut drawn);
        if interrupt::happened() {
            return Ok(None);
        }
        let tally = self.tallies.entry(drawn.trial.request.op()).or_default();
        let Some(outcome) = outcome else {
            tally.dropped += 1;
            return Ok(None);
        };
        self.effort += shrink::effort_of(&outcome);
        match (outcome.report.verdict, &outcome.reply) {
            _ if outcome.report.never_reached_the_engine() => {
                self.lost = outcome.report.message;
                return Ok(None);
            }
            // The engine's own draws led it to a close call.
            (Verdict::Unsupported, Some(Reply::Result(_))) => tally.dropped += 1,
            (Verdict::Unsupported, reply) => {
                tally.unsupported += 1;
                self.source.repertoire.note_decline(&drawn.trial, reply.as_ref());
            }
            (Verdict::Error, _) => tally.errors += 1,
            (verdict, _) => {
                tally.judged += 1;
                tally.failed += usize::from(verdict == Verdict::Fail);
                self.source.repertoire.note_answer(&drawn.trial);
            }
        }
        let Some(fault) = trial::fault(&outcome.report) else { return Ok(None) };
        self.pursue(Failure { trial: drawn.trial.clone(), outcome, fault }, drawn, must_stop)
    }

    /// Judges the reply, and if it is right, one relation. A relation that fails becomes part of the trial.
    fn examine(&mut self, drawn: &mut Drawn) -> Option<Outcome> {
        let trial = &mut drawn.trial;
        let mut outcome = trial.run(self.runner)?;
        if let (Verdict::Pass, Some(Reply::Result(answer))) = (outcome.report.verdict, &outcome.reply) {
            let relation = self.source.relation(&trial.request);
            if let Ok(finding) = self.runner.check_relation(relation, &trial.request, answer) {
                self.effort += shrink::REQUEST;
                *self.relations.entry(relations::name(relation)).or_default() += 1;
                if let Some(finding) = finding {
                    trial.relation = Some(relation);
                    (outcome.report.verdict, outcome.report.findings) = (Verdict::Fail, vec![finding]);
                }
            }
        }
        Some(outcome)
    }

    /// A fault that shows in most requests must not take all the time, so its repeats get a share of it.
    fn pursue(
        &mut self,
        failure: Failure,
        drawn: Drawn,
        must_stop: &dyn Fn() -> bool,
    ) -> anyhow::Result<Option<&Kept>> {
        let share = 100 * self.effort_of_shrinking / (self.effort + self.effort_of_shrinking);
        if self.known.is_none() && share > SHARE_FOR_DOUBTS && self.store.may_explain(&Kind::of(&failure)) {
            return Ok(None);
        }
        let mut shrinker = Shrinker::new(self.runner, must_stop, failure);
        shrinker.try_each(drawn.smaller());
        shrinker.drop_features();
        let kind = Kind::of(&shrinker.best);
        if self.known.as_mut().is_some_and(|known| known.explains(shrinker.runner, &shrinker.best, false)) {
            self.effort_of_shrinking += shrinker.effort;
            return Ok(None);
        }
        // A gate passes over only what it has kept already, so that accepting its files lets the same run pass.
        let must_decide = self.known.is_some() && !self.store.kept.contains_key(&kind);
        let is_pursued = self.pursued.insert(kind) || share <= SHARE_FOR_REPEATS || must_decide;
        if is_pursued {
            shrinker.minimise();
        }
        self.effort_of_shrinking += shrinker.effort;
        let (was_cut_short, failure) = (shrinker.is_spent(), shrinker.best);
        let is_known = |known: &mut Known| known.explains(self.runner, &failure, was_cut_short);
        if !is_pursued || self.known.as_mut().is_some_and(is_known) || !self.store.would_keep(&failure) {
            return Ok(None);
        }
        let is_flaky = !must_stop()
            && failure.trial.run(self.runner).and_then(|it| trial::fault(&it.report))
                != Some(failure.fault.clone())
            && !must_stop();
        let caveat = match (is_flaky, was_cut_short) {
            (true, _) => Some("it did not fail in this way when it was sent again"),
            (_, true) => Some("shrinking was cut short"),
            _ => None,
        };
        self.store.keep(failure, caveat).map(Some)
    }
}
