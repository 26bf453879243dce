//! Retries a run's failures in fresh processes, to find a command that repeats each.
//!
//! It starts once the run is over, so it changes no verdict. Its cost is counted in starts of the engine.

use std::collections::BTreeMap;

use logitmus_suite::report::{CaseReport, RetryOutcome};

/// So many failures that pass alone are looked into. Each may take about 20 starts.
const MOST_SEARCHES: usize = 2;
/// How often a case must pass alone, and fail after others, before a leak is named.
const ROUNDS: usize = 3;

/// Runs the cases with these numbers in a fresh process, and gives whether the last fails.
/// None if that cannot be told, as after an interrupt.
pub(super) type Replay<'a> = dyn FnMut(&[usize]) -> Option<bool> + 'a;

/// What became of one failure.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Retried {
    FailsAlone,
    /// It is not known to fail alone, and these cases are the best to run before it.
    After(Vec<usize>, RetryOutcome),
}

/// The numbers of `failures`, with one of each operation and first rule before a second of any.
pub(super) fn most_varied_first<'a>(failures: impl Iterator<Item = (usize, &'a CaseReport)>) -> Vec<usize> {
    let mut seen = BTreeMap::new();
    let mut ranked = Vec::from_iter(failures.map(|(number, case)| {
        let alike = seen.entry((&case.op, case.findings.first().map(|finding| &finding.rule))).or_insert(0);
        *alike += 1;
        (*alike, number)
    }));
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, number)| number).collect()
}

pub(super) struct Retrier<'a> {
    replay: &'a mut Replay<'a>,
    retries_left: usize,
    searches_left: usize,
}

impl<'a> Retrier<'a> {
    pub(super) fn new(replay: &'a mut Replay<'a>, retries: usize) -> Self {
        Self { replay, retries_left: retries, searches_left: MOST_SEARCHES }
    }

    /// `earlier` are the cases that the same process had been sent when `case` failed.
    pub(super) fn retry(&mut self, case: usize, earlier: &[usize]) -> Retried {
        let unexplained = |outcome| Retried::After(earlier.into(), outcome);
        if self.retries_left == 0 {
            return unexplained(RetryOutcome::NotRetried);
        }
        self.retries_left -= 1;
        match self.fails_after(&[], case) {
            None => unexplained(RetryOutcome::NotRetried),
            Some(true) => Retried::FailsAlone,
            Some(false) if self.searches_left == 0 => unexplained(RetryOutcome::PassesAlone),
            Some(false) => {
                self.searches_left -= 1;
                self.search(case, earlier).unwrap_or_else(|| unexplained(RetryOutcome::PassesAlone))
            }
        }
    }

    fn fails_after(&mut self, earlier: &[usize], case: usize) -> Option<bool> {
        (self.replay)(&[earlier, &[case]].concat())
    }

    /// For a case that has passed alone once.
    fn search(&mut self, case: usize, earlier: &[usize]) -> Option<Retried> {
        let random = Some(Retried::After(earlier.into(), RetryOutcome::Random));
        let previous = &earlier[earlier.len().saturating_sub(1)..];
        let needed = if self.fails_after(previous, case)? {
            previous
        } else if earlier.len() > 1 && self.fails_after(earlier, case)? {
            self.shorten(case, earlier)?
        } else {
            return random;
        };
        for _ in 1..ROUNDS {
            if self.fails_after(&[], case)? || !self.fails_after(needed, case)? {
                return random;
            }
        }
        Some(Retried::After(needed.into(), RetryOutcome::StateLeaks))
    }

    /// The one case of `earlier` that is enough, or else the shortest tail of it that was seen to be.
    /// Each try is half as long as the last, so together they send about as much as `earlier` itself.
    fn shorten<'e>(&mut self, case: usize, earlier: &'e [usize]) -> Option<&'e [usize]> {
        let (mut enough, mut suspects) = (earlier, earlier);
        while suspects.len() > 1 {
            let (front, back) = suspects.split_at(suspects.len() / 2);
            let is_enough = self.fails_after(back, case)?;
            suspects = if is_enough { back } else { front };
            if is_enough && (back.len() == 1 || back.last() == earlier.last()) {
                enough = back;
            }
        }
        Some(if enough == suspects || self.fails_after(suspects, case)? { suspects } else { enough })
    }
}

/// The evidence in words. `after` names the cases that were run first.
pub(super) fn explain(outcome: RetryOutcome, after: &str) -> String {
    match outcome {
        RetryOutcome::StateLeaks => format!(
            "state leaks between requests: in fresh processes it passed alone {ROUNDS} times, \
             and failed {ROUNDS} times after {after}"
        ),
        RetryOutcome::Random => {
            "it fails at random: the same requests to fresh processes both passed and failed, \
                                 so the command may pass"
                .into()
        }
        RetryOutcome::PassesAlone => {
            "it passed alone in a fresh process, so state leaks or it fails at random; \
                                      the command was not tried"
                .into()
        }
        RetryOutcome::NotRetried => "not retried; since another failure passed alone, \
                                     the command sends the earlier cases too"
            .into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Retries the case after `0..case`. Gives the starts too.
    fn retry(case: usize, mut fails: impl FnMut(&[usize]) -> bool) -> (Retried, usize) {
        let mut starts = 0;
        let mut replay = |cases: &[usize]| {
            starts += 1;
            Some(fails(cases))
        };
        let retried = Retrier::new(&mut replay, 1).retry(case, &Vec::from_iter(0..case));
        (retried, starts)
    }

    #[test]
    fn one_earlier_case_is_found_wherever_it_is() {
        for culprit in 0..2500 {
            let (retried, starts) = retry(2500, |cases| cases.contains(&culprit));
            assert_eq!(retried, Retried::After(vec![culprit], RetryOutcome::StateLeaks));
            assert!(starts <= 20, "{starts}");
        }
    }

    #[test]
    fn a_leak_that_needs_many_cases_gets_a_tail_that_fails() {
        let (retried, _) = retry(100, |cases| cases.len() > 20);
        assert_eq!(retried, Retried::After(Vec::from_iter(75..100), RetryOutcome::StateLeaks));
        let (retried, _) = retry(100, |cases| cases.contains(&3) && cases.contains(&70));
        assert_eq!(retried, Retried::After(Vec::from_iter(0..100), RetryOutcome::StateLeaks));
    }

    #[test]
    fn an_engine_that_contradicts_itself_is_random() {
        for answers in ["ppp", "pff", "pfpp", "pfpff", "pfpfpp"] {
            let mut letters = answers.chars();
            let (retried, _) = retry(9, |_| letters.next().unwrap() == 'f');
            assert_eq!(retried, Retried::After(Vec::from_iter(0..9), RetryOutcome::Random), "{answers}");
        }
    }
}
