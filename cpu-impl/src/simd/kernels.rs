//! One source for every instruction set. Each lane does exactly what `logitmus_oracle::arithmetic` does.
//!
//! Shapes: a tile is `[n]` f32, where n is a multiple of `BLOCK` and at most `TILE`.
//! Everything here is inlined into a function that enables the instruction set.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use half::bf16;
use logitmus_common::arithmetic::{
    COEFFICIENTS, LEADING, LEAST_GAP, ROUNDER, ROW_BITS, TILE, TILE_BITS, scaled_exp,
};

use super::x86;

/// The vectors that are worked on side by side, which hides the latency of the polynomial.
const GROUP: usize = 8;
/// A group of the widest vectors.
pub(crate) const BLOCK: usize = GROUP * 16;

/// Token t of a tile is bit t % 32 of word t / 32.
pub(crate) type TileMask = [u32; TILE / 32];

/// The maximum of some logits, and the integer sum of their weights relative to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TileSum {
    pub best: f32,
    pub weight: u64,
}

impl TileSum {
    pub(crate) const EMPTY: Self = Self { best: f32::NEG_INFINITY, weight: 0 };
}

#[inline(always)]
fn load_group<S: Simd>(simd: S, values: &[f32]) -> [S::f32s; GROUP] {
    let mut group = [S::f32s::splat(simd, 0.0); GROUP];
    for (index, vector) in group.iter_mut().enumerate() {
        *vector = S::f32s::from_slice(simd, &values[index * S::f32s::LEN..][..S::f32s::LEN]);
    }
    group
}

#[inline(always)]
pub(crate) fn maximum<S: Simd>(simd: S, tile: &[f32]) -> Option<f32> {
    // A maximum may swallow NaN. A sum does not, and costs less than a comparison and a mask.
    let (mut best, mut sum) = (S::f32s::splat(simd, f32::NEG_INFINITY), S::f32s::splat(simd, 0.0));
    for values in tile.chunks_exact(GROUP * S::f32s::LEN) {
        let mut maxima = load_group(simd, values);
        let mut sums = maxima;
        for half in [GROUP / 2, GROUP / 4, GROUP / 8] {
            for index in 0..half {
                maxima[index] = maxima[index].max(maxima[index + half]);
                sums[index] += sums[index + half];
            }
        }
        (best, sum) = (best.max(maxima[0]), sum + sums[0]);
    }
    // Finite values can overflow to +inf, which makes NaN with a -inf.
    let has_nan = sum.is_nan().any_true() && tile.iter().any(|logit| logit.is_nan());
    let best = best.reduce_max();
    (!has_nan && best < f32::INFINITY).then_some(best)
}

/// `scaled_exp(logit - best, TILE_BITS)`, rounded to an integer. `best` is finite.
#[inline(always)]
fn weights<S: Simd>(simd: S, logits: [S::f32s; GROUP], best: f32) -> [S::u32s; GROUP] {
    let rounder = S::f32s::splat(simd, ROUNDER + TILE_BITS as f32);
    let (mut shifted, mut fractions) = (logits, logits);
    for index in 0..GROUP {
        let gap = (logits[index] - best).max(LEAST_GAP);
        shifted[index] = gap.mul_add_precise(LOG2_E, rounder);
        fractions[index] = gap.mul_add_precise(LOG2_E, rounder - shifted[index]);
    }
    let mut powers = [S::f32s::splat(simd, LEADING); GROUP];
    for coefficient in COEFFICIENTS {
        for index in 0..GROUP {
            powers[index] = powers[index].mul_add_precise(fractions[index], coefficient);
        }
    }
    let mut weights = [S::u32s::splat(simd, 0); GROUP];
    for index in 0..GROUP {
        let scaled = S::f32s::from_bits(powers[index].to_bits() + (shifted[index].to_bits() << 23));
        weights[index] = x86::round_to_int(simd, scaled).cast_unsigned();
    }
    weights
}

/// Meanwhile it prefetches as many bytes as the tile has, from `ahead` on.
#[inline(always)]
pub(crate) fn weigh<S: Simd>(simd: S, tile: &[f32], best: f32, ahead: *const i8) -> u64 {
    // The sum needs 41 bits. Lanes keep it modulo 2^32, and keep the sum of the terms' upper halves exactly.
    let (mut wrapped, mut upper) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, 0));
    for (index, values) in tile.chunks_exact(GROUP * S::f32s::LEN).enumerate() {
        x86::prefetch(simd.level(), ahead.wrapping_add(index * size_of_val(values)), size_of_val(values));
        let weights = weights(simd, load_group(simd, values), best);
        for pair in 0..GROUP / 2 {
            // A weight is at most 2^30, so two fit a lane.
            let term = weights[2 * pair] + weights[2 * pair + 1];
            wrapped += term;
            upper += term >> 16;
        }
    }
    let upper = u64::from(upper.reduce_sum()) << 16;
    upper + u64::from(wrapped.reduce_sum().wrapping_sub(upper as u32))
}

#[inline(always)]
pub(crate) fn merge(tiles: &[TileSum]) -> TileSum {
    let best = tiles.iter().fold(f32::NEG_INFINITY, |best, tile| best.max(tile.best));
    let mut weight = 0;
    for tile in tiles {
        let factor = scaled_exp(tile.best - best, ROW_BITS - TILE_BITS);
        weight += (tile.weight as i64 as f64 * f64::from(factor)).round_ties_even() as i64 as u64;
    }
    TileSum { best, weight }
}

#[inline(always)]
pub(crate) fn mask_and_temper<S: Simd>(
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
pub(crate) fn sift<S: Simd>(simd: S, tile: &[f32], mut bar: f32, visit: &mut dyn FnMut(usize, f32) -> f32) {
    let (lanes, run) = (S::f32s::LEN, u64::BITS as usize);
    for (number, values) in tile.chunks_exact(run).enumerate() {
        let mut above = 0_u64;
        for (index, vector) in values.chunks_exact(lanes).enumerate() {
            above |= S::f32s::from_slice(simd, vector).simd_gt(bar).to_bitmask() << (index * lanes);
        }
        while above != 0 {
            let index = above.trailing_zeros() as usize;
            if values[index] > bar {
                bar = visit(number * run + index, values[index]);
            }
            above &= above - 1;
        }
    }
}

#[inline(always)]
pub(crate) fn widen_bf16(values: &[bf16], wide: &mut [f32]) {
    for (wide, value) in wide.iter_mut().zip(values) {
        *wide = f32::from_bits(u32::from(value.to_bits()) << 16);
    }
}
