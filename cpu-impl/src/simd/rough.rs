//! A lower bound on a tile's sum, within 7% of it, in one pass and for a third of the work.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use logitmus_common::arithmetic::{LEAST_GAP, TILE_BITS, scaled_exp};

use super::ahead::Ahead;
use super::kernels::{GROUP, TileSum, load_group};
use super::peak::{Extremes, peak};
use super::x86;

/// A float whose bits are `x * OCTAVE + ONE` is from 1 to 1.0615 times 2^x.
const OCTAVE: f32 = (1 << 23) as f32;
const ONE: f32 = 127.0 * OCTAVE;
/// This takes off that factor and 0.2% more, which is far beyond all rounding, here and in the exact sum.
const DISCOUNT: f32 = 0.94;

/// The maximum is exact. There is none if the tile holds NaN or +inf.
#[inline(always)]
pub(super) fn underestimate<S: Simd>(simd: S, tile: &[f32], ahead: Ahead) -> Option<TileSum> {
    // The maximum is not known yet, so gaps are taken from any logit. If that proves too low, the maximum serves.
    let mut origin = if tile[0].is_finite() { tile[0] } else { peak(simd, tile)?.best };
    while origin > f32::NEG_INFINITY {
        let (mut extremes, mut sums) = (Extremes::new(simd), [S::f32s::splat(simd, 0.0); 2]);
        for (number, values) in tile.chunks_exact(GROUP * S::f32s::LEN).enumerate() {
            ahead.prefetch(simd.level(), number * values.len(), values.len());
            let group = load_group(simd, values);
            extremes.include(group);
            for (index, logits) in group.into_iter().enumerate() {
                let bits = (logits - origin).max(LEAST_GAP).mul_add(LOG2_E * OCTAVE, ONE);
                sums[index % 2] += S::f32s::from_bits(x86::round_to_int(simd, bits).cast_unsigned());
            }
        }
        let best = extremes.peak(simd, tile)?.best;
        if origin - best > LEAST_GAP {
            let weight = (sums[0] + sums[1]).reduce_sum() * (DISCOUNT * scaled_exp(origin - best, TILE_BITS));
            return Some(TileSum { best, weight: weight as i64 as u64 });
        }
        origin = best;
    }
    Some(TileSum::EMPTY)
}

#[cfg(test)]
mod tests {
    use logitmus_common::model::history_hash;

    use crate::logits::Values;
    use crate::simd::{InstructionSet, Precision, turns};

    #[test]
    fn it_is_below_the_exact_sum_and_near_it() {
        for seed in 0..600 {
            // With no spread, every weight but the first has one error, and the seeds try its whole range.
            let spread = [0.0, 1.0, 30.0, 300.0, 1e38][seed as usize % 5];
            let centre = [0.0, -200.0, 3e6][seed as usize % 3];
            let logit = |token| centre + spread * (history_hash(seed, &[token]) as f32 / 4.3e9 - 0.5);
            let mut tile = Vec::from_iter((0..1024).map(logit));
            tile[0] = if seed % 7 == 0 { f32::NEG_INFINITY } else { tile[0] + (seed as f32 - 500.0) / 11.0 };
            let ahead = turns(Values::F32(&tile)).next().unwrap().ahead;
            for set in InstructionSet::all().into_iter().filter_map(|(_, set)| set) {
                let [rough, exact] =
                    [Precision::Rough, Precision::Exact].map(|it| set.sum(&tile, it, ahead).unwrap());
                let share = rough.weight as f64 / exact.weight as f64;
                assert!(rough.best == exact.best && (0.93..0.999).contains(&share), "seed {seed}: {share}");
            }
        }
    }
}
