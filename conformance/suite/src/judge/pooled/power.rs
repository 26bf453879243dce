//! How small an error the draws of a case would show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tally::Tally;
use crate::judge::frequencies::divergence;

/// The most that an error of the stated size goes unnoticed.
pub(super) const MISS_RATE: f64 = 0.01;
/// The probability of the token whose error is stated. An error in a likelier one shows sooner.
pub(super) const LIKELY: f64 = 0.5;

/// What the draws of one case can show.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Power {
    /// How many tokens were drawn.
    pub draws: usize,
    /// The relative error, in a token of probability 1/2, that so many draws show 99 times in 100 at the engine's
    /// precision. Absent if they might show none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relative_error: Option<f64>,
}

impl Power {
    /// `rounding` is the relative error that a probability may have.
    pub(super) fn of(draws: usize, rounding: f64, threshold: f64) -> Self {
        let due = (LIKELY * (-rounding).exp(), LIKELY * rounding.exp());
        let passes = |hits| !Tally::new(draws, hits, due).exceeds(threshold);
        // The range that passes reaches further up than down, and the binomial law is symmetric about 1/2.
        let alarm = first_not(draws / 2, draws + 1, passes);
        let highest_pass = alarm.saturating_sub(1) as f64 / draws as f64;
        let may_be_missed = |thousandths: usize| {
            let wrong = LIKELY * (1.0 + thousandths as f64 / 1000.0);
            wrong <= highest_pass || draws as f64 * divergence(highest_pass, wrong) < -MISS_RATE.ln()
        };
        let thousandths = first_not(0, 1000, may_be_missed);
        Self { draws, relative_error: (thousandths < 1000).then(|| thousandths as f64 / 1000.0) }
    }
}

/// The first number from `low` of which something no longer holds, or else `high`.
fn first_not(mut low: usize, mut high: usize, holds: impl Fn(usize) -> bool) -> usize {
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if holds(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}
