//! The operations on one tile of logits, with the instruction set chosen at run time.

mod ahead;
mod kernels;
mod peak;
mod rough;
mod x86;

use fearless_simd::{Level, dispatch};
use half::slice::HalfFloatSliceExt;
use logitmus_common::arithmetic::TILE;

use crate::logits::Values;

pub(crate) use ahead::{Ahead, STREAMS, Turn, turns};
pub(crate) use kernels::{TileMask, TileSum};

/// How the weights of a tile are summed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Precision {
    Exact,
    /// Quickly, and never to more than the exact sum.
    Rough,
}

/// Room for one tile, on a cache line's boundary.
#[repr(align(64))]
pub(crate) struct TileBuffer([f32; TILE]);

impl TileBuffer {
    pub(crate) fn new() -> Self {
        Self([0.0; TILE])
    }
}

/// An instruction set that this machine has. All give the same bits.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Level);

impl Default for InstructionSet {
    /// The widest.
    fn default() -> Self {
        Self(Level::new())
    }
}

impl InstructionSet {
    /// Every set that is compiled for this architecture, widest first, with none where the machine lacks it.
    pub fn all() -> Vec<(&'static str, Option<Self>)> {
        let level = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("AVX-512", level.as_avx512().map(Level::Avx512)),
            ("AVX2", level.as_avx2().map(Level::Avx2)),
            ("SSE4.2", level.as_sse4_2().map(Level::Sse4_2)),
            ("SSE2", level.as_sse2().map(Level::Sse2)),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels = [(if cfg!(target_arch = "aarch64") { "NEON" } else { "portable" }, Some(level))];
        levels.into_iter().map(|(name, level)| (name, level.map(Self))).collect()
    }

    /// Asks for `values` to be brought into the cache.
    pub(crate) fn prefetch<T>(self, values: &[T]) {
        x86::prefetch(self.0, values.as_ptr().cast(), size_of_val(values));
    }

    /// A tile as f32, padded with -inf to whole blocks. Whole blocks of f32 are used where they lie.
    #[inline(always)]
    pub(crate) fn widen<'a>(self, tile: Values<'a>, buffer: &'a mut TileBuffer) -> &'a [f32] {
        let padded = &mut buffer.0[..tile.len().next_multiple_of(kernels::BLOCK)];
        let (wide, padding) = padded.split_at_mut(tile.len());
        match tile {
            Values::F32(values) if padding.is_empty() => return values,
            Values::F32(values) => wide.copy_from_slice(values),
            Values::F16(values) => {
                let done = x86::widen_f16(self.0, values, wide);
                values[done..].convert_to_f32_slice(&mut wide[done..]);
            }
            Values::Bf16(values) => dispatch!(self.0, _ => kernels::widen_bf16(values, wide)),
        }
        padding.fill(f32::NEG_INFINITY);
        padded
    }

    /// Whether a widened tile is free of NaN and +inf.
    pub(crate) fn is_sound(self, tile: &[f32]) -> bool {
        dispatch!(self.0, simd => peak::peak(simd, tile)).is_some()
    }

    /// The maximum and the sum of a widened tile, or none if it holds NaN or +inf. Meanwhile it prefetches.
    #[inline(always)]
    pub(crate) fn sum(self, tile: &[f32], precision: Precision, ahead: Ahead) -> Option<TileSum> {
        match precision {
            Precision::Exact => dispatch!(self.0, simd => kernels::sum(simd, tile, ahead)),
            Precision::Rough => dispatch!(self.0, simd => rough::underestimate(simd, tile, ahead)),
        }
    }

    /// A widened tile with -inf wherever `mask` is clear, and divided by each temperature in turn.
    pub(crate) fn mask_and_temper<'a>(
        self,
        tile: &[f32],
        mask: &TileMask,
        temperatures: &[f32],
        buffer: &'a mut TileBuffer,
    ) -> &'a mut [f32] {
        let kept = &mut buffer.0[..tile.len()];
        dispatch!(self.0, simd => kernels::mask_and_temper(simd, tile, mask, temperatures, kept));
        kept
    }

    /// A row's maximum and the total weight of its tiles relative to that.
    pub(crate) fn merge(self, tiles: &[TileSum]) -> TileSum {
        dispatch!(self.0, _ => kernels::merge(tiles))
    }

    /// Calls `visit` with the index and value of each logit above `bar`, in order. It returns the next bar.
    pub(crate) fn sift(self, tile: &[f32], bar: f32, visit: &mut dyn FnMut(usize, f32) -> f32) {
        dispatch!(self.0, simd => kernels::sift(simd, tile, bar, visit))
    }
}
