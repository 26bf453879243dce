//! The failures of an adapter, held back until a retry has shown which command repeats each.

use std::collections::BTreeMap;
use std::ops::Range;

use logitmus_fixtures::Case;
use logitmus_suite::report::{CaseReport, Retry, RetryOutcome};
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
}

impl Held {
    pub(super) fn note_fresh_process(&mut self) {
        self.process_began = self.sent.len();
    }

    pub(super) fn note_sent(&mut self, case: usize) {
        self.sent.push(case);
    }

    /// Holds the failure of the case that is being run, unless that was its process's first and so needs no retry.
    pub(super) fn hold(&mut self, case: usize) -> bool {
        let earlier = self.process_began..self.sent.len();
        !earlier.is_empty() && self.failures.insert(case, earlier).is_none()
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
