//! Holds one entry against the log-probabilities of its step.

use logitmus_analysis::tolerance::Tolerance;
use logitmus_oracle::beam::ties::Standing;
use logitmus_oracle::processors::ranked;
use logitmus_protocol::reply::{Logprob, LogprobEntry};
use logitmus_protocol::{Rule, Token};

use super::matching::Matching;
use super::names::{self, Names};
use crate::judge::{Examination, Finding};
use crate::show;

pub(super) struct Values<'a> {
    pub row: &'a [f32],
    pub tolerance: &'a Tolerance,
    pub names: Names<'a>,
    pub place: String,
}

impl Values<'_> {
    pub(super) fn judge(&self, exam: &mut Examination, chosen: Token, entry: &LogprobEntry, top: usize) {
        exam.noise = exam.noise.max(2.0 * self.allowance(1.0));
        if let Some(nan) = entry.top.iter().chain([&entry.chosen]).find(|it| it.value.0.is_nan()) {
            return exam.find(Finding::new(Rule::NumbersNoNan, &self.place, "a number", given(nan)));
        }
        exam.check(Rule::NumbersNoNan);
        exam.check(Rule::LogprobsChosen);
        if !self.is_near(&entry.chosen, chosen) {
            exam.find(Finding::new(
                Rule::LogprobsChosen,
                &self.place,
                self.due(chosen),
                given(&entry.chosen),
            ));
        }
        exam.find_any(
            self.identified(&entry.top).map_or_else(Some, |listed| self.wrong_set(&listed, chosen, top)),
        );
        if top > 0 {
            exam.check(Rule::LogprobsTop);
        }
    }

    fn allowance(&self, value: f32) -> f64 {
        self.tolerance.of_reported(Standing::of_sum(value, 1))
    }

    /// Below the least log-probability, an engine may have lost the probability, and put -9999 or the like.
    fn is_near(&self, logprob: &Logprob, token: Token) -> bool {
        let (due, saw, least) =
            (self.row[token as usize], logprob.value.0, self.tolerance.least_log_probability);
        match due > least {
            true => (f64::from(due) - f64::from(saw)).abs() <= self.allowance(due),
            false => f64::from(saw) <= f64::from(least) + self.allowance(least),
        }
    }

    /// Whether every correct engine ranks one token above another.
    fn outranks(&self, better: Token, worse: Token) -> bool {
        let (high, low) = (self.row[better as usize], self.row[worse as usize]);
        let low = low.max(self.tolerance.least_log_probability);
        high > low && f64::from(high) - f64::from(low) > self.allowance(high) + self.allowance(low)
    }

    fn due(&self, token: Token) -> String {
        format!("{} at {}", self.names.token(token), show::real(self.row[token as usize]))
    }

    fn top_finding(&self, expected: String, saw: String) -> Finding {
        Finding::new(Rule::LogprobsTop, format_args!("the top tokens in {}", self.place), expected, saw)
    }

    /// Gives each listed value a token of its own, by its name and its value.
    fn identified<'a>(&self, top: &'a [Logprob]) -> Result<Vec<(&'a Logprob, Token)>, Finding> {
        let (mut in_order, mut matching) = (Vec::from_iter(top), Matching::default());
        in_order.sort_by(|left, right| right.value.0.total_cmp(&left.value.0));
        for &logprob in &in_order {
            let size = self.row.len() as Token;
            let ids = logprob.token.map_or(0..size, |id| id..size.min(id.saturating_add(1)));
            let mut named = Vec::from_iter(ids.filter(|&token| self.names.fits(logprob, token)));
            let key = |token: Token| (self.names.spells(logprob, token), self.row[token as usize]);
            named.sort_by(|&left, &right| {
                key(right).0.cmp(&key(left).0).then(key(right).1.total_cmp(&key(left).1))
            });
            let near = Vec::from_iter(named.iter().copied().filter(|&token| self.is_near(logprob, token)));
            let none_is_near = near.is_empty();
            if matching.add(near) {
                continue;
            }
            return Err(match (named.first(), none_is_near) {
                (None, _) => Finding {
                    rule: Rule::LogprobsNames.id().into(),
                    ..self.top_finding("tokens of the vocabulary".into(), given(logprob))
                },
                (Some(&token), true) => self.top_finding(self.due(token), given(logprob)),
                (Some(_), false) => {
                    self.top_finding("each token once".into(), format!("again {}", given(logprob)))
                }
            });
        }
        Ok(in_order.into_iter().zip(matching.tokens).collect())
    }

    /// The best `top` must be listed, unless they are as good as banned, and no other but the chosen one.
    fn wrong_set(&self, listed: &[(&Logprob, Token)], chosen: Token, top: usize) -> Option<Finding> {
        let ranking = ranked(self.row);
        let mut is_listed = vec![false; self.row.len()];
        listed.iter().for_each(|&(_, token)| is_listed[token as usize] = true);
        let is_accounted = |token: Token| {
            is_listed[token as usize]
                || listed.iter().any(|&(name, own)| self.names.may_hide(name, own, token))
        };
        let is_likely = |&&token: &&Token| self.row[token as usize] > self.tolerance.least_log_probability;
        let lacks_one =
            ranking.iter().take_while(is_likely).find(|&&token| !is_accounted(token)).is_some_and(
                |&absent| {
                    let rivals = ranking.iter().take_while(|&&token| !self.outranks(absent, token));
                    rivals.filter(|&&token| is_accounted(token)).take(top).count() < top
                },
            );
        let others = Vec::from_iter(listed.iter().map(|&(_, token)| token).filter(|&token| token != chosen));
        let last_due = top.checked_sub(1).and_then(|index| ranking.get(index));
        let has_too_many = others.len() > top
            || last_due.is_some_and(|&last| others.iter().any(|&token| self.outranks(last, token)));
        (lacks_one || has_too_many).then(|| {
            let best = Vec::from_iter(ranking.iter().take(top).map(|&token| self.names.token(token)));
            let saw = Vec::from_iter(listed.iter().map(|&(_, token)| self.names.token(token)));
            self.top_finding(format!("the best {top}: {}", show::list(&best)), show::list(&saw))
        })
    }
}

fn given(logprob: &Logprob) -> String {
    format!("{} at {}", names::given(logprob), show::real(logprob.value.0))
}
