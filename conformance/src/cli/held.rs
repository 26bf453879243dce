//! The failures of an adapter, held back until a retry has shown which command repeats each.

use std::collections::BTreeMap;
use std::ops::Range;

use logitmus_fixtures::Case;
use logitmus_protocol::Rule;
use logitmus_suite::report::{CaseReport, Retry, RetryOutcome, Verdict};
use logitmus_suite::runner::Runner;

use super::retry::{self, Retried, Retrier};
use super::selection::Selection;
use crate::child::ChildBackend;
use crate::interrupt;

#[derive(Default)]
pub(super) struct Held {
    /// The numbers of the cases that reached the engine.
    sent: Vec<usize>,
    /// Where in `sent` the present process began.
    process_began: usize,
    /// For each failure, the part of `sent` that its process had seen.
    failures: BTreeMap<usize, Range<usize>>,
    /// For a sequence that failed after its first request, the index of the one that did.
    turns: BTreeMap<usize, usize>,
}

impl Held {
    pub(super) fn note_fresh_process(&mut self) {
        self.process_began = self.sent.len();
    }

    pub(super) fn note_sent(&mut self, case: usize) {
        self.sent.push(case);
    }

    /// Holds the failure of the case that is being run, unless that was its process's first and so needs no retry.
    /// `turn` is the request of a sequence that failed.
    pub(super) fn hold(&mut self, case: usize, turn: Option<usize>) -> bool {
        let (earlier, turn) = (self.process_began..self.sent.len(), turn.filter(|&turn| turn > 0));
        self.turns.extend(turn.map(|turn| (case, turn)));
        (!earlier.is_empty() || turn.is_some()) && self.failures.insert(case, earlier).is_none()
    }

    pub(super) fn release(&mut self, case: usize) {
        self.failures.remove(&case);
    }

    /// Retries up to `retries` failures. Gives the number of each that was held, and what came of it.
    pub(super) fn retry(
        &self,
        (runner, child): (&mut Runner, &ChildBackend),
        cases: &[&Case],
        reports: &[CaseReport],
        retries: usize,
    ) -> BTreeMap<usize, Retried> {
        let mut replay = |numbers: &[usize]| {
            let mut fails = None;
            child.start_afresh();
            for &number in numbers.iter().take_while(|_| !interrupt::happened()) {
                let report = runner.run(cases[number]).report;
                if report.never_reached_the_engine() {
                    return None;
                }
                fails = Some(report.is_fault());
            }
            fails.filter(|_| !interrupt::happened())
        };
        let mut retrier = Retrier::new(&mut replay, retries);
        let order = retry::most_varied_first(self.failures.keys().map(|&number| (number, &reports[number])));
        let retry = |number| (number, retrier.retry(number, &self.sent[self.failures[&number].clone()]));
        let retried = order.into_iter().map(retry).collect();
        child.dismiss();
        retried
    }

    /// Sends the request at which a sequence failed to a fresh process, and says so if it passes there.
    pub(super) fn retry_request(
        &self,
        (runner, child): (&mut Runner, &ChildBackend),
        number: usize,
        case: &Case,
    ) -> Option<Retry> {
        let turn = *self.turns.get(&number).filter(|_| !interrupt::happened())?;
        let alone = Case { rules: vec![Rule::ProtocolReplyShape], ..case.sequence().swap_remove(turn) };
        child.start_afresh();
        let verdict = runner.run_without_narrowing(&alone).report.verdict;
        child.dismiss();
        (verdict == Verdict::Pass).then(|| Retry {
            outcome: RetryOutcome::PassesAlone,
            message: format!(
                "it depends on the earlier requests: a fresh process gets request {} right",
                turn + 1
            ),
            selection: Selection::words_for(&[case]),
        })
    }
}

/// What a report keeps of a `case` that is best run after `earlier`, which are one case or all from some case on.
pub(super) fn record(selection: &Selection, earlier: &[&Case], case: &Case, outcome: RetryOutcome) -> Retry {
    let (after, mut selection) = match earlier {
        [only] => (only.id.clone(), Selection::words_for(&[only, case])),
        _ => (
            format!("the {} cases before it", earlier.len()),
            selection.words_between(earlier.first().unwrap_or(&case), case),
        ),
    };
    selection.extend(["--retries".into(), "0".into()]);
    Retry { outcome, message: retry::explain(outcome, &after), selection }
}
