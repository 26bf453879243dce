//! The largest logit of a tile.
//!
//! Bits are compared as integers. Unlike a maximum of floats, that swallows no NaN, and finds the least logit too.

use fearless_simd::prelude::*;

use super::kernels::{GROUP, load_group};

/// Down to this gap the exponent of a weight cannot wrap, so it rounds to 0 with no clamp at `LEAST_GAP`.
const SAFE_GAP: f32 = -100.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Peak {
    pub best: f32,
    /// Whether all other logits are known to be within [`SAFE_GAP`] of it.
    pub is_narrow: bool,
}

/// There is none if the tile holds NaN or +inf.
#[inline(always)]
pub(super) fn peak<S: Simd>(simd: S, tile: &[f32]) -> Option<Peak> {
    let mut extremes = Extremes::new(simd);
    for values in tile.chunks_exact(GROUP * S::f32s::LEN) {
        extremes.include(load_group(simd, values));
    }
    extremes.peak(simd, tile)
}

pub(super) struct Extremes<S: Simd> {
    /// The largest positive value, if there is one.
    signed: S::i32s,
    /// The most negative value, if there is one.
    unsigned: S::u32s,
}

impl<S: Simd> Extremes<S> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        Self { signed: S::i32s::splat(simd, i32::MIN), unsigned: S::u32s::splat(simd, 0) }
    }

    #[inline(always)]
    pub(super) fn include(&mut self, group: [S::f32s; GROUP]) {
        for vector in group {
            self.signed = self.signed.max(vector.to_bits().cast_signed());
            self.unsigned = self.unsigned.max(vector.to_bits());
        }
    }

    /// The peak of `tile`, all of which has been included.
    #[inline(always)]
    pub(super) fn peak(self, simd: S, tile: &[f32]) -> Option<Peak> {
        let highest = f32::from_bits(self.signed.reduce_max() as u32);
        let lowest = f32::from_bits(self.unsigned.reduce_max());
        // As an integer, NaN lies beyond the infinity of its sign.
        if highest.is_nan() || lowest.is_nan() || highest == f32::INFINITY {
            return None;
        }
        let best = if highest.is_sign_positive() { highest } else { nearest_to_zero(simd, tile) };
        Some(Peak { best, is_narrow: lowest.min(0.0) - best > SAFE_GAP })
    }
}

/// The largest of values that are all negative.
#[inline(always)]
fn nearest_to_zero<S: Simd>(simd: S, tile: &[f32]) -> f32 {
    let mut least = [S::u32s::splat(simd, u32::MAX); 2];
    for values in tile.chunks_exact(GROUP * S::f32s::LEN) {
        for (index, vector) in load_group(simd, values).into_iter().enumerate() {
            least[index % 2] = least[index % 2].min(vector.to_bits());
        }
    }
    f32::from_bits(least[0].min(least[1]).reduce_min())
}
