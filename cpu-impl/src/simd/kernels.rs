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

use super::ahead::Ahead;
use super::peak::{Peak, peak};
use super::x86;

/// The vectors that are worked on side by side, which hides the latency of the polynomial.
pub(super) const GROUP: usize = 8;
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
pub(super) fn load_group<S: Simd>(simd: S, values: &[f32]) -> [S::f32s; GROUP] {
    let mut group = [S::f32s::splat(simd, 0.0); GROUP];
    for (index, vector) in group.iter_mut().enumerate() {
        *vector = S::f32s::from_slice(simd, &values[index * S::f32s::LEN..][..S::f32s::LEN]);
    }
    group
}

/// `scaled_exp(logit - best, TILE_BITS)`, rounded to an integer. `best` is finite.
#[inline(always)]
fn weights<S: Simd, const IS_NARROW: bool>(simd: S, logits: [S::f32s; GROUP], best: f32) -> [S::u32s; GROUP] {
    let rounder = S::f32s::splat(simd, ROUNDER + TILE_BITS as f32);
    let (mut shifted, mut fractions) = (logits, logits);
    for index in 0..GROUP {
        let gap = if IS_NARROW { logits[index] - best } else { (logits[index] - best).max(LEAST_GAP) };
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

#[inline(always)]
fn weigh<S: Simd, const IS_NARROW: bool>(simd: S, tile: &[f32], best: f32, ahead: Ahead) -> u64 {
    // The sum needs 41 bits. Lanes keep it modulo 2^32, and keep the sum of the terms' upper halves exactly.
    let (mut wrapped, mut upper) = (S::u32s::splat(simd, 0), S::u32s::splat(simd, 0));
    for (index, values) in tile.chunks_exact(GROUP * S::f32s::LEN).enumerate() {
        ahead.prefetch(simd.level(), index * values.len(), values.len());
        let weights = weights::<S, IS_NARROW>(simd, load_group(simd, values), best);
        // A weight is at most 2^30, so three fit a lane.
        let [a, b, c, d, e, f, g, h] = weights;
        for term in [a + b + c, d + e + f, g + h] {
            wrapped += term;
            upper += term >> 16;
        }
    }
    let upper = u64::from(upper.reduce_sum()) << 16;
    upper + u64::from(wrapped.reduce_sum().wrapping_sub(upper as u32))
}

/// There is none if the tile holds NaN or +inf.
#[inline(always)]
pub(crate) fn sum<S: Simd>(simd: S, tile: &[f32], ahead: Ahead) -> Option<TileSum> {
    let Peak { best, is_narrow } = peak(simd, tile)?;
    let weight = match is_narrow {
        _ if best == f32::NEG_INFINITY => 0,
        true => weigh::<S, true>(simd, tile, best, ahead),
        false => weigh::<S, false>(simd, tile, best, ahead),
    };
    Some(TileSum { best, weight })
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
