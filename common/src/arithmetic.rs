//! The constants of `docs/spec/arithmetic.md`, and the scalar functions that no backend computes in a way of its own.

/// The logits that share one maximum. The size is part of the definition.
pub const TILE: usize = 1024;
/// The best logit of a tile weighs 2^30.
pub const TILE_BITS: i32 = 30;
/// The best logit of a row weighs 2^40.
pub const ROW_BITS: i32 = 40;

/// The smallest exponent that is told apart.
pub const LEAST_GAP: f32 = -40.0;
/// Adding 1.5 · 2^23 rounds to an integer, and leaves that integer in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;
/// The first coefficient of the minimax polynomial of degree 5 for 2^x on [-1/2, 1/2] that is exact at 0.
pub const LEADING: f32 = 0.001_326_472_7;
/// Its other coefficients, highest degree first.
#[expect(clippy::approx_constant, reason = "the fitted coefficient is near ln 2, but not equal to it")]
pub const COEFFICIENTS: [f32; 5] = [0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];

/// e^gap · 2^bits for gap ≤ 0. A gap below -40, or NaN (from -inf less -inf), counts as -40.
#[inline(always)]
pub fn scaled_exp(gap: f32, bits: i32) -> f32 {
    let rounder = ROUNDER + bits as f32;
    let gap = if gap > LEAST_GAP { gap } else { LEAST_GAP };
    let shifted = gap.mul_add(std::f32::consts::LOG2_E, rounder);
    let fraction = gap.mul_add(std::f32::consts::LOG2_E, rounder - shifted);
    let power = COEFFICIENTS.iter().fold(LEADING, |sum, &coefficient| sum.mul_add(fraction, coefficient));
    f32::from_bits(power.to_bits().wrapping_add(shifted.to_bits() << 23))
}

/// ln(total / 2^40) for total > 0, by the series of 2 · atanh((m - 1) / (m + 1)) on the mantissa m.
pub fn ln_total(total: u64) -> f64 {
    let bits = (total as f64).to_bits();
    let exponent = (bits >> 52) as i32 - 1023 - ROW_BITS;
    let mantissa = f64::from_bits(bits & ((1 << 52) - 1) | 1.0_f64.to_bits());
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let series = (0..12).rev().fold(0.0_f64, |sum, term| sum.mul_add(square, 1.0 / f64::from(2 * term + 1)));
    f64::from(exponent).mul_add(std::f64::consts::LN_2, (ratio + ratio) * series)
}

/// length^α, the divisor of a score. The device gets a table of these.
pub fn length_divisor(length: usize, length_penalty: f64) -> f64 {
    libm::pow(length as f64, length_penalty)
}

/// sum / divisor, rounded to f32 and kept finite.
pub fn normalise(sum: f32, divisor: f64) -> f32 {
    ((f64::from(sum) / divisor) as f32).clamp(f32::MIN, f32::MAX)
}
