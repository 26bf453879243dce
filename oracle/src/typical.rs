//! How typical a token is of its row, as in `docs/spec/processors.md`.

use std::cmp::Ordering;

use crate::arithmetic::{maximum, weight};

/// The distance |-ln p - entropy| is that of a token's value from the row's mean, which needs no logarithm.
#[derive(Clone, Copy)]
pub struct Typicality {
    best: f64,
    /// The mean of the values, weighted by their probabilities, less the best value.
    mean: f64,
}

impl Typicality {
    pub fn of(row: &[f32]) -> Self {
        let best = maximum(row);
        let (mut sum, mut total) = (0.0, 0);
        for &value in row.iter().filter(|value| value.is_finite()) {
            let weight = weight(value, best);
            sum += weight as f64 * (f64::from(value) - f64::from(best));
            total += weight;
        }
        Self { best: best.into(), mean: sum / total as f64 }
    }

    /// How far above the mean a value is.
    pub fn offset(self, value: f32) -> f64 {
        (f64::from(value) - self.best) - self.mean
    }

    /// The more typical value is the lesser.
    pub fn compare(self, left: f32, right: f32) -> Ordering {
        self.offset(left).abs().total_cmp(&self.offset(right).abs())
    }
}
