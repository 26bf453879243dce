// Reading and writing rows of f32, f16 or bf16 logits. All arithmetic is in f32.
#pragma once
#include "prelude.cuh"

enum Dtype : u32 { F32, F16, BF16 };

// The logits that one warp takes at a time, and each lane's share of them.
constexpr u32 TILE = 1024, PER_LANE = TILE / WARP;

#ifdef LOGITMUS_EMULATED
DEVICE float from_f16(u16 bits) { return simt::half_to_float(bits); }
DEVICE u16 to_f16(float value) { return simt::float_to_half(value); }
#else
DEVICE float from_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE u16 to_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

DEVICE float from_bf16(u16 bits) { return __uint_as_float((u32)bits << 16); }
DEVICE u16 to_bf16(float value) {
  const u32 bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// [rows][vocab], with rows `row_stride` elements apart.
struct Logits {
  char *data;
  u64 row_stride;
  u32 vocab;
  Dtype dtype;

  METHOD char *address(u64 row, u32 token) const {
    return data + (row * row_stride + token) * (dtype == F32 ? 4 : 2);
  }

  METHOD float load(u64 row, u32 token) const {
    const char *at = address(row, token);
    return dtype == F32   ? *(const float *)at
           : dtype == F16 ? from_f16(*(const u16 *)at)
                          : from_bf16(*(const u16 *)at);
  }

  // Rounds to nearest, ties to even.
  METHOD void store(u64 row, u32 token, float value) const {
    if (dtype == F32)
      *(float *)address(row, token) = value;
    else
      *(u16 *)address(row, token) = dtype == F16 ? to_f16(value) : to_bf16(value);
  }
};

// One lane's share of a tile, in registers. A lane holds runs of 16 bytes, so that each load of the warp is
// contiguous.
template <Dtype DTYPE> struct TileShare {
  static constexpr u32 RUN = DTYPE == F32 ? 4 : 8, RUNS = PER_LANE / RUN;
  float values[PER_LANE];

  // Where values[slot] lies in the tile.
  static METHOD u32 offset(u32 slot) { return (slot / RUN * WARP + lane_index()) * RUN + slot % RUN; }

  // From the tile's 32 mask words, this lane's bits: bit `slot` is that of values[slot].
  static METHOD u32 mask_bits(const u32 *tile_words) {
    u32 bits = 0;
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot += RUN)
      bits |= (tile_words[offset(slot) / 32] >> offset(slot) % 32 & ((1u << RUN) - 1)) << slot;
    return bits;
  }

  // Tokens past the vocabulary read as -inf.
  METHOD void load(const Logits &logits, u64 row, u32 tile) {
    const char *start = logits.address(row, tile * TILE);
    const u32 count = logits.vocab - tile * TILE;
    if (count >= TILE && (u64)start % sizeof(uint4) == 0) {
#pragma unroll
      for (u32 run = 0; run < RUNS; run++)
        unpack(run, ((const uint4 *)start)[run * WARP + lane_index()]);
      return;
    }
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot++) {
      const u32 at = offset(slot);
      values[slot] = at >= count    ? MASKED
                     : DTYPE == F32 ? ((const float *)start)[at]
                                    : widen(((const u16 *)start)[at]);
    }
  }

private:
  static METHOD float widen(u16 bits) { return DTYPE == F16 ? from_f16(bits) : from_bf16(bits); }

  METHOD void unpack(u32 run, uint4 packed) {
    const u32 words[4] = {packed.x, packed.y, packed.z, packed.w};
#pragma unroll
    for (u32 word = 0; word < 4; word++) {
      if constexpr (DTYPE == F32) {
        values[run * RUN + word] = __uint_as_float(words[word]);
      } else {
        values[run * RUN + 2 * word] = widen((u16)words[word]);
        values[run * RUN + 2 * word + 1] = widen((u16)(words[word] >> 16));
      }
    }
  }
};
