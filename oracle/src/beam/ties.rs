//! Every comparison that rounding could turn goes through a tie-breaker. The oracle's takes numbers at their
//! word; the judge's tries the other outcomes of a close one.

use logitmus_protocol::Token;

use super::{Beam, Candidate, Finished};

/// A number that is compared: a sum of `steps` values, divided by `divisor`.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub value: f32,
    pub divisor: f64,
    pub steps: usize,
}

impl Standing {
    pub fn of_sum(value: f32, steps: usize) -> Self {
        Self { value, divisor: 1.0, steps }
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

/// A candidate beside its beam.
pub(super) struct Extension<'a> {
    beam: &'a Beam,
    pub candidate: Candidate,
}

impl<'a> Extension<'a> {
    pub(super) fn new(beams: &'a [Beam], candidate: Candidate) -> Self {
        Self { beam: &beams[candidate.parent], candidate }
    }
}

impl Contender for Extension<'_> {
    fn standing(&self) -> Standing {
        Standing::of_sum(self.candidate.key, self.beam.tokens.len() + 1)
    }

    fn tokens(&self) -> Vec<Token> {
        [self.beam.tokens.as_slice(), &[self.candidate.token]].concat()
    }

    fn ends(&self) -> bool {
        self.candidate.finish.is_some()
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
    /// The next rank among them, under a diversity rate.
    Order,
    /// The pool, or the part of it that is returned.
    Pool,
}

pub trait TieBreaker {
    /// Decides which `keep` of `ranked`, which is best first and has more, pass a cut, by moving them to the front.
    fn cut<T: Contender>(&mut self, _cut: Cut, _ranked: &mut [T], _keep: usize) {}

    /// Whether `left` ≤ `right`.
    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        left.value <= right.value
    }

    /// How far below a candidate another may be and still take its place. None if not even an equal can.
    fn reach(&self, _candidate: Standing) -> Option<f32> {
        None
    }

    /// Whether the search ends here, since its result is no longer wanted.
    fn has_given_up(&self) -> bool {
        false
    }
}

/// Takes numbers at their word.
pub struct Exact;

impl TieBreaker for Exact {}

pub(super) fn keep_first<T: Contender>(
    ranked: &mut Vec<T>,
    keep: usize,
    cut: Cut,
    ties: &mut impl TieBreaker,
) {
    if ranked.len() > keep {
        ties.cut(cut, ranked, keep);
        ranked.truncate(keep);
    }
}
