//! Every comparison that rounding could turn goes through a referee. The oracle's only notes the margins;
//! the judge's tries the other outcomes of a close one.

use super::Finished;
use crate::Token;

/// A number that is compared: a sum of `steps` values, divided by `divisor`.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub value: f32,
    pub divisor: f64,
    pub steps: usize,
}

impl Standing {
    /// The gap to another, in units of S: twice the change in both sums that would close it.
    pub fn margin_to(self, other: Self) -> f64 {
        2.0 * (f64::from(self.value) - f64::from(other.value)).abs()
            / (self.divisor.recip() + other.divisor.recip())
    }
}

/// Something that is ranked.
pub trait Contender {
    fn standing(&self) -> Standing;
    /// Its generated tokens.
    fn tokens(&self) -> Vec<Token>;
    fn ends(&self) -> bool;
}

impl Contender for Finished {
    fn standing(&self) -> Standing {
        Standing { value: self.score, divisor: self.divisor, steps: self.tokens.len() }
    }

    fn tokens(&self) -> Vec<Token> {
        self.tokens.clone()
    }

    fn ends(&self) -> bool {
        true
    }
}

/// What a ranking is cut for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The candidates that the profile lets a step look at.
    Considered,
    /// The k slots, where finished beams keep theirs.
    Slots,
    /// The first-ranked candidate.
    Leader,
    /// The first k candidates, of which those that end finish.
    FirstK,
    /// The next live beams.
    Live,
    /// The pool, or the part of it that is returned.
    Pool,
}

pub trait Referee {
    /// Decides which `keep` of `ranked`, which is best first, pass a cut, by moving them to the front.
    fn cut<T: Contender>(&mut self, cut: Cut, ranked: &mut [T], keep: usize);

    /// Whether `left` ≤ `right`.
    fn at_most(&mut self, left: Standing, right: Standing) -> bool;

    /// How far below a candidate another may be and still take its place. None if not even an equal can.
    fn reach(&self, _candidate: Standing) -> Option<f32> {
        None
    }
}

/// Takes numbers at their word, and keeps the smallest margin.
pub struct Margins(f64);

impl Default for Margins {
    fn default() -> Self {
        Self(f64::INFINITY)
    }
}

impl Margins {
    /// The smallest margin since the last call.
    pub fn take(&mut self) -> f64 {
        std::mem::take(self).0
    }
}

impl Referee for Margins {
    fn cut<T: Contender>(&mut self, _: Cut, ranked: &mut [T], keep: usize) {
        if let Some([last_in, first_out]) = ranked.get(keep - 1..=keep) {
            self.0 = self.0.min(last_in.standing().margin_to(first_out.standing()));
        }
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        self.0 = self.0.min(left.margin_to(right));
        left.value <= right.value
    }
}
