//! Tests that the draws from one flat row do not depend on each other.

use std::collections::HashMap;

use logitmus_protocol::Token;

use super::tally::{Bounds, Tally, threshold};

/// Each token has a byte.
pub(super) const MOST_TOKENS: usize = 256;
/// How many pairs of draws are compared: those at every distance, among up to 8,192 draws.
const MOST_PAIRS: usize = 1 << 26;
/// How many of the first draws are tested for being too even.
const MOST_SPREAD: usize = 1 << 14;

/// Tokens that were equally likely, each as its place among those of the row.
pub(super) struct FlatDraws {
    draws: Vec<u8>,
    tokens: usize,
    chance: Bounds,
    /// The false-alarm rate of each of the three tests.
    rate: f64,
}

#[derive(Debug)]
pub(super) enum Dependence {
    /// So many draws from the second place on are those from the first.
    Repeat { first: usize, second: usize, length: usize },
    /// A token is the one at this distance too often, or too seldom.
    AtDistance(usize, Tally),
    /// A token that is behind its share is drawn too often, or too seldom.
    Spread(Tally),
}

impl FlatDraws {
    /// `support` is sorted, and holds each of `drawn`.
    pub(super) fn new(
        drawn: impl Iterator<Item = Token>,
        support: &[Token],
        chance: Bounds,
        rate: f64,
    ) -> Self {
        let draws = drawn.map(|token| support.partition_point(|&it| it < token) as u8).collect();
        Self { draws, tokens: support.len(), chance, rate: rate / 3.0 }
    }

    /// Whether they would expose an engine that repeats its first half.
    pub(super) fn could_fail(&self) -> bool {
        self.chance.1 < 1.0 && 2 * self.telling_length() <= self.draws.len()
    }

    pub(super) fn dependence(&self) -> Option<Dependence> {
        self.repeat().or_else(|| self.at_a_distance()).or_else(|| self.spread())
    }

    /// No two runs of this length are equal by chance, wherever they start. The number of draws may depend on the
    /// tokens, so the bound is taken over all that a request can have.
    fn telling_length(&self) -> usize {
        let pairs = (logitmus_protocol::limits::DRAWS as f64).powi(2) / 2.0;
        ((pairs / self.rate).ln() / -self.chance.1.ln()).ceil() as usize
    }

    fn repeat(&self) -> Option<Dependence> {
        let (length, mut starts) = (self.telling_length(), HashMap::with_capacity(self.draws.len()));
        self.draws.windows(length).enumerate().find_map(|(second, run)| {
            starts.insert(run, second).map(|first| Dependence::Repeat { first, second, length })
        })
    }

    fn at_a_distance(&self) -> Option<Dependence> {
        let count = self.draws.len();
        // No number of draws has more distances than this.
        let threshold = threshold(MOST_PAIRS.isqrt(), self.rate);
        (1..count.min(MOST_PAIRS / count + 1)).find_map(|distance| {
            let tally =
                Tally::new(count - distance, equal(&self.draws, &self.draws[distance..]), self.chance);
            tally.exceeds(threshold).then_some(Dependence::AtDistance(distance, tally))
        })
    }

    /// Stratified draws come as from an urn that is not refilled.
    fn spread(&self) -> Option<Dependence> {
        let (mut counts, mut tally) = (vec![0; self.tokens], Tally::default());
        for (earlier, &token) in self.draws.iter().take(MOST_SPREAD).enumerate() {
            let share = earlier.div_ceil(self.tokens);
            let behind = counts.iter().filter(|&&count| count < share).count() as f64;
            let hit = usize::from(counts[usize::from(token)] < share);
            tally.add(Tally::new(1, hit, (behind * self.chance.0, behind * self.chance.1)));
            counts[usize::from(token)] += 1;
        }
        tally.exceeds(threshold(1, self.rate)).then_some(Dependence::Spread(tally))
    }
}

/// The places at which two lists agree. Counting in bytes lets the compiler use vectors.
fn equal(left: &[u8], right: &[u8]) -> usize {
    let in_block = |(left, right): (&[u8], &[u8])| {
        left.iter().zip(right).fold(0_u8, |count, (left, right)| count.wrapping_add(u8::from(left == right)))
    };
    left.chunks(224).zip(right.chunks(224)).map(in_block).map(usize::from).sum()
}
