//! How often an event came about, beside how likely it was at each draw.
//!
//! For any λ, exp(λ × hits) over the product of the draws' moment generating functions is a martingale. So it
//! passes e^T with probability below e^-T, though each chance, and the number of draws, depend on earlier draws.

use crate::judge::frequencies::divergence;

/// The least and the most that a probability can be.
pub(crate) type Bounds = (f64, f64);

/// The values of λ on each side of 0: the powers of √2 from 2^-8.
const SLOPES: i32 = 24;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub draws: usize,
    pub hits: usize,
    /// The sum of the event's chances.
    due: Bounds,
}

/// The surprise that one of so many tallies reaches by chance with a probability below `rate`.
pub(super) fn threshold(tallies: usize, rate: f64) -> f64 {
    (tallies as f64 * f64::from(2 * SLOPES) / rate).ln()
}

impl Tally {
    pub(super) fn new(draws: usize, hits: usize, (least, most): Bounds) -> Self {
        Self { draws, hits, due: (draws as f64 * least, draws as f64 * most.min(1.0)) }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.draws += other.draws;
        self.hits += other.hits;
        self.due = (self.due.0 + other.due.0, self.due.1 + other.due.1);
    }

    pub(super) fn expected(&self) -> f64 {
        (self.due.0 * self.due.1).sqrt()
    }

    pub(super) fn exceeds(&self, threshold: f64) -> bool {
        let (draws, hits) = (self.draws as f64, self.hits as f64);
        let due = hits.max(self.due.0).min(self.due.1);
        // No λ gives more than Chernoff's bound, which is quicker to work out.
        if due == hits || draws * divergence(hits / draws, due / draws) <= threshold {
            return false;
        }
        // The logarithm is concave, so the mean chance can stand for each draw's own.
        let surprise = |slope: f64| slope * hits - draws * (due / draws * slope.exp_m1()).ln_1p();
        (0..SLOPES)
            .any(|step| surprise((f64::from(step) / 2.0 - 8.0).exp2().copysign(hits - due)) > threshold)
    }
}
