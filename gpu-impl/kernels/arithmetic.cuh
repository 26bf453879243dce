// The device's half of the fixed arithmetic. oracle/src/arithmetic.rs defines it, operation for operation.
#pragma once
#include "prelude.cuh"

// The best logit of a tile weighs 2^30, and the best of a row 2^40.
constexpr i32 TILE_BITS = 30, ROW_BITS = 40;
constexpr float LARGEST = 0x1.fffffep127f;

// e^gap · 2^BITS for gap <= 0. A gap below -40, or NaN, counts as -40.
template <i32 BITS> DEVICE float scaled_exp(float gap) {
  constexpr float LOG2_E = 0x1.715476p0f, ROUNDER = 12582912.0f + BITS;
  gap = fmaxf(gap, -40.0f);
  const float shifted = __fmaf_rn(gap, LOG2_E, ROUNDER);
  const float fraction = __fmaf_rn(gap, LOG2_E, ROUNDER - shifted);
  float power = __fmaf_rn(0.0013264727f, fraction, 0.009671513f);
  power = __fmaf_rn(power, fraction, 0.055507336f);
  power = __fmaf_rn(power, fraction, 0.24022242f);
  power = __fmaf_rn(power, fraction, 0.693147f);
  power = __fmaf_rn(power, fraction, 1.0f);
  return __uint_as_float(__float_as_uint(power) + (__float_as_uint(shifted) << 23));
}

DEVICE u32 tile_weight(float logit, float tile_best) {
  return __float2uint_rn(scaled_exp<TILE_BITS>(logit - tile_best));
}
DEVICE u64 row_weight(float logit, float row_best) {
  return __float2ull_rn(scaled_exp<ROW_BITS>(logit - row_best));
}

// A tile's sum of weights, in the units of its row.
DEVICE u64 rescale_tile(u64 sum, float tile_best, float row_best) {
  return __double2ull_rn((double)sum * (double)scaled_exp<ROW_BITS - TILE_BITS>(tile_best - row_best));
}

// ln(total / 2^40) for total > 0.
DEVICE double ln_total(u64 total) {
  const i64 bits = __double_as_longlong((double)total);
  const i32 exponent = (i32)(bits >> 52) - 1023 - ROW_BITS;
  const double mantissa = __longlong_as_double((bits & ((1ll << 52) - 1)) | 1023ll << 52);
  const double ratio = (mantissa - 1.0) / (mantissa + 1.0), square = ratio * ratio;
  double series = 0.0;
#pragma unroll
  for (i32 term = 11; term >= 0; term--)
    series = __fma_rn(series, square, 1.0 / (2 * term + 1));
  return __fma_rn((double)exponent, 0x1.62e42fefa39efp-1, (ratio + ratio) * series);
}

// A value that overflows upwards stays at the largest f32.
DEVICE float saturate_upwards(float value) { return value > LARGEST ? LARGEST : value; }

// sum / divisor, rounded to f32 and kept finite.
DEVICE float normalise(float sum, double divisor) {
  return fmaxf(saturate_upwards((float)((double)sum / divisor)), -LARGEST);
}
