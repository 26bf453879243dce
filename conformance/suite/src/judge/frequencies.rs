//! The test of frequencies. It rests on Chernoff's bound, which holds for any number of draws.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use logitmus_protocol::Token;

/// The most that the rows of a case, each on its own, can fail a correct engine by chance.
pub(crate) const FALSE_ALARM_RATE: f64 = 7e-10;

/// Tokens that were drawn too often or too seldom.
#[derive(Debug, PartialEq)]
pub(crate) struct Excess {
    pub tokens: RangeInclusive<Token>,
    pub probability: f64,
    pub count: usize,
    pub draws: usize,
}

/// Outputs whose text leaves open whether they drew from a row, or which token.
#[derive(Default)]
pub(crate) struct Doubts {
    pub outputs: usize,
    /// How many of them may have drawn any token at all.
    unknown: usize,
    /// How many of the others may have drawn each token.
    by_token: BTreeMap<Token, usize>,
}

impl Doubts {
    /// Adds an output that may have drawn one of `tokens`, or any if they are not known.
    pub(crate) fn add(&mut self, tokens: Option<BTreeSet<Token>>) {
        self.outputs += usize::from(tokens.as_ref().is_none_or(|it| !it.is_empty()));
        self.unknown += usize::from(tokens.is_none());
        tokens.into_iter().flatten().for_each(|token| *self.by_token.entry(token).or_default() += 1);
    }

    /// The most that may have drawn one of some tokens.
    fn among(&self, tokens: &RangeInclusive<Token>) -> usize {
        (self.unknown + self.by_token.range(tokens.clone()).map(|(_, count)| count).sum::<usize>())
            .min(self.outputs)
    }
}

/// The least likely count of one token, or failing that of all tokens up to one, if it is too unlikely.
///
/// `error` is the relative error of a probability and `slack` its absolute one. `rows` bounds the rows that the
/// case tests. The `doubts` are taken to have drawn whatever makes a count least surprising.
pub(crate) fn worst_excess(
    probabilities: &[f64],
    counts: &BTreeMap<Token, usize>,
    doubts: &Doubts,
    (error, slack): (f64, f64),
    rows: usize,
) -> Option<Excess> {
    let draws: usize = counts.values().sum();
    let threshold = threshold(probabilities.len(), rows);
    let surprise = |excess: &Excess| {
        let (least, most) =
            (excess.probability * (-error).exp() - slack, excess.probability * error.exp() + slack);
        let beyond = |more: usize, more_draws: usize, bound: fn(f64, f64) -> f64, limit: f64| {
            let draws = (draws + more_draws) as f64;
            let share = (excess.count + more) as f64 / draws;
            draws * divergence(share, bound(share, limit))
        };
        let hidden = doubts.among(&excess.tokens);
        beyond(0, doubts.outputs, f64::min, most).max(beyond(hidden, hidden, f64::max, least))
    };
    let singles = || {
        (0..).zip(probabilities).map(|(token, &probability)| Excess {
            tokens: token..=token,
            probability,
            count: counts.get(&token).copied().unwrap_or(0),
            draws,
        })
    };
    // In a large flat row no single token is expected even once.
    let prefixes = singles().scan((0.0, 0), |(probability, count), single| {
        (*probability, *count) = (*probability + single.probability, *count + single.count);
        Some(Excess { tokens: 0..=*single.tokens.end(), probability: *probability, count: *count, draws })
    });
    let worst = |sets: &mut dyn Iterator<Item = Excess>| {
        sets.filter(|set| surprise(set) > threshold)
            .max_by(|left, right| surprise(left).total_cmp(&surprise(right)))
    };
    worst(&mut singles()).or_else(|| worst(&mut { prefixes }))
}

/// Whether `count` in `draws` is too unlikely for every probability from `least` to `most`.
pub(crate) fn is_too_unlikely(
    (count, draws): (usize, usize),
    (least, most): (f64, f64),
    vocab_size: usize,
    rows: usize,
) -> bool {
    let share = count as f64 / draws as f64;
    draws as f64 * divergence(share, share.max(least).min(most)) > threshold(vocab_size, rows)
}

/// Two families of sets, and two tails each.
fn threshold(vocab_size: usize, rows: usize) -> f64 {
    (4.0 * vocab_size as f64 * rows as f64 / FALSE_ALARM_RATE).ln()
}

/// Whether so many draws are a test at all: they would expose an engine that always took the second likeliest token.
pub(crate) fn could_fail(probabilities: &[f64], draws: usize, error: f64, rows: usize) -> bool {
    let best_two = |(best, second): (f64, f64), &next: &f64| (best.max(next), second.max(best.min(next)));
    let (_, second) = probabilities.iter().fold((0.0, 0.0), best_two);
    second > 0.0 && draws as f64 * -(second.ln() + error) > threshold(probabilities.len(), rows)
}

/// The Kullback-Leibler divergence of a coin that shows heads `share` of the time from one with `probability`.
pub(crate) fn divergence(share: f64, probability: f64) -> f64 {
    let term = |seen: f64, due: f64| if seen > 0.0 { seen * (seen / due).ln() } else { 0.0 };
    term(share, probability) + term(1.0 - share, 1.0 - probability)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excess(probabilities: &[f64], counts: &[usize]) -> Option<RangeInclusive<Token>> {
        let counts = (0..).zip(counts.iter().copied()).collect();
        worst_excess(probabilities, &counts, &Doubts::default(), (1e-4, 0.0), 1).map(|excess| excess.tokens)
    }

    #[test]
    fn the_exact_chance_of_a_false_alarm_is_below_the_stated_rate() {
        let (draws, heads) = (1000_usize, 0.3_f64);
        let ln_factorial = |n: usize| (1..=n).map(|factor| (factor as f64).ln()).sum::<f64>();
        let chance = |count: usize| {
            let ways = ln_factorial(draws) - ln_factorial(count) - ln_factorial(draws - count);
            (ways + count as f64 * heads.ln() + (draws - count) as f64 * (1.0 - heads).ln()).exp()
        };
        let alarms =
            (0..=draws).filter(|&count| excess(&[heads, 1.0 - heads], &[count, draws - count]).is_some());
        let rate: f64 = alarms.map(chance).sum();
        assert!(rate > 0.0 && rate < FALSE_ALARM_RATE, "{rate}");
    }

    #[test]
    fn a_biased_token_is_named() {
        assert_eq!(excess(&[0.5, 0.3, 0.2], &[1000, 600, 400]), None);
        assert_eq!(excess(&[0.5, 0.3, 0.2], &[1250, 750, 0]), Some(2..=2));
    }

    #[test]
    fn outputs_in_doubt_excuse_only_a_bias_that_they_could_make_up_for() {
        let excess_with = |tokens: [Token; 2]| {
            let mut doubts = Doubts::default();
            (0..400).for_each(|_| doubts.add(Some(tokens.into())));
            let counts = BTreeMap::from([(0, 1000), (1, 600)]);
            worst_excess(&[0.5, 0.3, 0.2], &counts, &doubts, (1e-4, 0.0), 1).map(|excess| excess.tokens)
        };
        assert_eq!(excess_with([1, 2]), None);
        assert_eq!(excess_with([0, 1]), Some(2..=2));
    }

    #[test]
    fn a_draft_whose_probability_rounds_to_one_may_always_be_accepted() {
        let excess_within = |error: f64| {
            let counts = BTreeMap::from([(1, 100_000)]);
            worst_excess(&[0.0007, 0.9993], &counts, &Doubts::default(), (error, error.exp_m1()), 1)
        };
        assert_eq!(excess_within(0.004), None);
        assert!(excess_within(1e-4).is_some());
    }

    #[test]
    fn half_of_a_flat_row_going_unused_is_noticed() {
        assert_eq!(excess(&[1.0 / 4096.0; 4096], &[1; 2048]), Some(0..=2047));
    }
}
