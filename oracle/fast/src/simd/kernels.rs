//! One source for every instruction set. Each lane does exactly what `logitmus_oracle::arithmetic` does.
//!
//! Shapes: a tile is `[n]` f32, where n is a multiple of `BLOCK` and at most `TILE`.
//! Everything here is inlined into a function that enables the instruction set.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use half::bf16;
use logitmus_oracle::arithmetic::{ROW_BITS, TILE, scaled_exp};

use super::{BLOCK, x86};

const TILE_BITS: i32 = 30;
const LEAST_GAP: f32 = -40.0;
const ROUNDER: f32 = 12_582_912.0;
const LEADING: f32 = 0.001_326_472_7;
#[expect(clippy::approx_constant, reason = "the fitted coefficient is near ln 2, but not equal to it")]
const COEFFICIENTS: [f32; 5] = [0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];

/// Token t of a tile is bit t % 32 of word t / 32.
pub(crate) type TileMask = [u32; TILE / 32];

/// The maximum of some logits, and the integer sum of their weights relative to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TileSum {
    pub best: f32,
    pub weight: u64,
}

impl TileSum {
    pub const EMPTY: Self = Self { best: f32::NEG_INFINITY, weight: 0 };
}

/// Four vectors are worked on side by side, which hides the latency of each.
#[inline(always)]
fn load_four<S: Simd>(simd: S, values: &[f32]) -> [S::f32s; 4] {
    let lanes = S::f32s::LEN;
    [
        S::f32s::from_slice(simd, &values[..lanes]),
        S::f32s::from_slice(simd, &values[lanes..2 * lanes]),
        S::f32s::from_slice(simd, &values[2 * lanes..3 * lanes]),
        S::f32s::from_slice(simd, &values[3 * lanes..4 * lanes]),
    ]
}

#[inline(always)]
pub fn maximum<S: Simd>(simd: S, tile: &[f32]) -> Option<f32> {
    let mut best = S::f32s::splat(simd, f32::NEG_INFINITY);
    let mut has_nan = S::mask32s::splat(simd, false);
    for values in tile.chunks_exact(4 * S::f32s::LEN) {
        let [first, second, third, fourth] = load_four(simd, values);
        best = best.max(first.max(second).max(third.max(fourth)));
        has_nan = has_nan | ((first.is_nan() | second.is_nan()) | (third.is_nan() | fourth.is_nan()));
    }
    let best = best.reduce_max();
    (has_nan.all_false() && best < f32::INFINITY).then_some(best)
}

/// `scaled_exp(logit - best, TILE_BITS)`, rounded to an integer. `best` is finite.
#[inline(always)]
fn weights<S: Simd>(simd: S, logits: [S::f32s; 4], best: f32) -> [S::u32s; 4] {
    let rounder = S::f32s::splat(simd, ROUNDER + TILE_BITS as f32);
    let (mut shifted, mut fractions) = (logits, logits);
    for index in 0..4 {
        let gap = (logits[index] - best).max(LEAST_GAP);
        shifted[index] = gap.mul_add_precise(LOG2_E, rounder);
        fractions[index] = gap.mul_add_precise(LOG2_E, rounder - shifted[index]);
    }
    let mut powers = [S::f32s::splat(simd, LEADING); 4];
    for coefficient in COEFFICIENTS {
        for index in 0..4 {
            powers[index] = powers[index].mul_add_precise(fractions[index], coefficient);
        }
    }
    let mut weights = [S::u32s::splat(simd, 0); 4];
    for index in 0..4 {
        let scaled = S::f32s::from_bits(powers[index].to_bits() + (shifted[index].to_bits() << 23));
        weights[index] = x86::round_to_int(simd, scaled).cast_unsigned();
    }
    weights
}

#[inline(always)]
pub fn weigh<S: Simd>(simd: S, tile: &[f32], best: f32, ahead: *const i8) -> u64 {
    // The sum needs 40 bits. Lanes keep it modulo 2^32, and keep the sum of the terms' upper halves exactly.
    let (mut wrapped, mut upper) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, 0));
    let stride = 4 * S::f32s::LEN;
    for (index, values) in tile.chunks_exact(stride).enumerate() {
        x86::prefetch(simd.level(), ahead.wrapping_add(index * size_of_val(values)), size_of_val(values));
        let [first, second, third, fourth] = weights(simd, load_four(simd, values), best);
        // A weight is at most 2^30, so two fit a lane.
        let (left, right) = (first + second, third + fourth);
        wrapped += left + right;
        upper += (left >> 16) + (right >> 16);
    }
    let upper = u64::from(upper.reduce_sum()) << 16;
    upper + u64::from(wrapped.reduce_sum().wrapping_sub(upper as u32))
}

#[inline(always)]
pub fn merge(tiles: &[TileSum]) -> TileSum {
    let best = tiles.iter().fold(f32::NEG_INFINITY, |best, tile| best.max(tile.best));
    let mut weight = 0;
    for tile in tiles {
        let factor = scaled_exp(tile.best - best, ROW_BITS - TILE_BITS);
        weight += (tile.weight as i64 as f64 * f64::from(factor)).round_ties_even() as i64 as u64;
    }
    TileSum { best, weight }
}

#[inline(always)]
pub fn mask_and_temper<S: Simd>(
    simd: S,
    tile: &[f32],
    mask: &TileMask,
    temperatures: &[f32],
    kept: &mut [f32],
) {
    let (lanes, banned) = (S::f32s::LEN, S::f32s::splat(simd, f32::NEG_INFINITY));
    for (index, (values, kept)) in tile.chunks_exact(lanes).zip(kept.chunks_exact_mut(lanes)).enumerate() {
        let bits = mask[index * lanes / 32] >> (index * lanes % 32);
        let mut values = S::f32s::from_slice(simd, values);
        for &temperature in temperatures {
            values = (values / temperature).min(f32::MAX);
        }
        S::mask32s::from_bitmask(simd, bits.into()).select(values, banned).store_slice(kept);
    }
}

#[inline(always)]
pub fn sift<S: Simd>(simd: S, tile: &[f32], mut bar: f32, visit: &mut dyn FnMut(usize, f32) -> f32) {
    let lanes = S::f32s::LEN;
    for (block, values) in tile.chunks_exact(BLOCK).enumerate() {
        let mut above = 0_u64;
        for (index, vector) in values.chunks_exact(lanes).enumerate() {
            above |= S::f32s::from_slice(simd, vector).simd_gt(bar).to_bitmask() << (index * lanes);
        }
        while above != 0 {
            let index = above.trailing_zeros() as usize;
            if values[index] > bar {
                bar = visit(block * BLOCK + index, values[index]);
            }
            above &= above - 1;
        }
    }
}

#[inline(always)]
pub fn widen_bf16(values: &[bf16], wide: &mut [f32]) {
    for (wide, value) in wide.iter_mut().zip(values) {
        *wide = f32::from_bits(u32::from(value.to_bits()) << 16);
    }
}
