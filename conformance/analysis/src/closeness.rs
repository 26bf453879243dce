//! Whether a beam search compares any two numbers that rounding could turn.

use logitmus_oracle::beam::ties::{Contender, Cut, Standing, TieBreaker};

use crate::tolerance::Tolerance;

/// A gap is clear if it is this many times the error of its two sides.
pub const SAFETY: f64 = 2.0;

/// Takes numbers at their word, and notes whether any two that it compared were close.
pub struct Closeness {
    pub tolerance: Tolerance,
    pub is_clear: bool,
}

impl TieBreaker for Closeness {
    fn cut<T: Contender>(&mut self, _: Cut, ranked: &mut [T], keep: usize) {
        if let Some([last_in, first_out]) = ranked.get(keep - 1..=keep) {
            self.at_most(last_in.standing(), first_out.standing());
        }
    }

    fn at_most(&mut self, left: Standing, right: Standing) -> bool {
        let gap = (f64::from(left.value) - f64::from(right.value)).abs();
        self.is_clear &= gap > SAFETY * (self.tolerance.of(left) + self.tolerance.of(right));
        left.value <= right.value
    }
}
