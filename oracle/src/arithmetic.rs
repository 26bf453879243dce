//! The one arithmetic of the built-in backends, which agree bit for bit.
//!
//! Exponentials are summed as integers, so a sum does not depend on the order of its terms. Only
//! IEEE operations are used, each rounded once, so it does not depend on the platform either.

pub use logitmus_common::arithmetic::scaled_exp;
use logitmus_common::arithmetic::{ROW_BITS, TILE, TILE_BITS, ln_total};

/// The largest value, or -inf.
pub fn maximum(values: &[f32]) -> f32 {
    values.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

/// A tile's maximum, and the sum of its weights relative to that.
fn tile_sum(tile: &[f32]) -> (f32, u64) {
    let best = maximum(tile);
    (best, tile.iter().map(|&logit| scaled_exp(logit - best, TILE_BITS).round_ties_even() as u64).sum())
}

/// Turns logits into log-probabilities, `(logit - max) - ln(sum)`. An all -inf row stays as it is.
pub fn log_softmax(row: &mut [f32]) {
    let best = maximum(row);
    if best == f32::NEG_INFINITY {
        return;
    }
    let rescale = |(tile_best, sum): (f32, u64)| {
        let factor = scaled_exp(tile_best - best, ROW_BITS - TILE_BITS);
        (sum as f64 * f64::from(factor)).round_ties_even() as u64
    };
    let ln_sum = ln_total(row.chunks(TILE).map(tile_sum).map(rescale).sum()) as f32;
    row.iter_mut().for_each(|logit| *logit = (*logit - best) - ln_sum);
}

/// A token's probability relative to its row's best, in units of 2^-40. Truncation and sampling use it.
pub fn weight(logit: f32, row_best: f32) -> u64 {
    // After a truncation, nearly all of a row is banned.
    if logit == f32::NEG_INFINITY {
        return 0;
    }
    scaled_exp(logit - row_best, ROW_BITS).round_ties_even() as u64
}
