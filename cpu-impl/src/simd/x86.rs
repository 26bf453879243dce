//! The three x86 instructions that have no portable spelling, and what other processors do instead.
#![cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]

use fearless_simd::Level;
use fearless_simd::prelude::*;
use half::f16;

/// Asks for `bytes` bytes at `address` to be brought into the cache. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(level: Level, address: *const i8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(sse2) = level.as_sse2() {
        for line in 0..bytes.div_ceil(64) {
            intrinsics::prefetch(sse2, address.wrapping_add(line * 64));
        }
    }
}

/// Rounds to the nearest integer, with ties to even. x86 needs one instruction for it, not two.
#[inline(always)]
pub(crate) fn round_to_int<S: Simd>(simd: S, values: S::f32s) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    {
        use fearless_simd::{f32x8, f32x16, i32x8, i32x16};
        if let Some(avx512) = simd.level().as_avx512() {
            let rounded = intrinsics::round_16(avx512, f32x16::from_slice(avx512, values.as_slice()).into());
            return S::i32s::from_slice(simd, i32x16::simd_from(avx512, rounded).as_slice());
        }
        if let Some(avx2) = simd.level().as_avx2() {
            let rounded = intrinsics::round_8(avx2, f32x8::from_slice(avx2, values.as_slice()).into());
            return S::i32s::from_slice(simd, i32x8::simd_from(avx2, rounded).as_slice());
        }
    }
    values.round_ties_even().to_int()
}

/// Widens as many of the first values as F16C can, and says how many.
pub(crate) fn widen_f16(level: Level, values: &[f16], wide: &mut [f32]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = level.as_avx2() {
        return intrinsics::widen_f16(avx2, values, wide);
    }
    0
}

#[cfg(target_arch = "x86_64")]
mod intrinsics {
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{f32x8, kernel, u16x8};
    use half::f16;
    use half::slice::HalfFloatSliceExt;

    kernel!(
        #[inline(always)]
        pub fn prefetch(sse2: Sse2, address: *const i8) {
            _mm_prefetch::<_MM_HINT_T0>(address);
        }
    );

    kernel!(
        #[inline(always)]
        pub fn round_8(avx2: Avx2, values: __m256) -> __m256i {
            _mm256_cvtps_epi32(values)
        }
    );

    kernel!(
        #[inline(always)]
        pub fn round_16(avx512: Avx512, values: __m512) -> __m512i {
            _mm512_cvtps_epi32(values)
        }
    );

    kernel!(
        pub fn widen_f16(avx2: Avx2, values: &[f16], wide: &mut [f32]) -> usize {
            for (bits, wide) in values.reinterpret_cast().chunks_exact(8).zip(wide.chunks_exact_mut(8)) {
                let widened = _mm256_cvtph_ps(u16x8::from_slice(avx2, bits).into());
                f32x8::simd_from(avx2, widened).store_slice(wide);
            }
            values.len() / 8 * 8
        }
    );
}
