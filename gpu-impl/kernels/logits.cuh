// Reading and writing rows of f32, f16 or bf16 logits. All arithmetic is in f32.
#pragma once
#include "wide.cuh"

enum Dtype : u32 { F32, F16, BF16 };

// The logits that one warp takes at a time, and each lane's share of them.
constexpr u32 TILE = 1024, PER_LANE = TILE / WARP;
// The logits that one thread takes at a time elsewhere: whole quads in every dtype.
constexpr u32 OCTET = 8;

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

template <Dtype DTYPE> DEVICE float widen(u32 bits) {
  return DTYPE == F32 ? __uint_as_float(bits) : DTYPE == F16 ? from_f16(bits) : from_bf16(bits);
}

// Writes the 4 or 8 values of a quad.
template <Dtype DTYPE> DEVICE void unpack(Quad quad, float *values) {
#pragma unroll
  for (u32 word = 0; word < 4; word++) {
    const u32 bits = quad.words[word];
    values[DTYPE == F32 ? word : 2 * word] = widen<DTYPE>(bits);
    if constexpr (DTYPE != F32)
      values[2 * word + 1] = DTYPE == F16 ? from_f16(bits >> 16) : __uint_as_float(bits & 0xffff0000u);
  }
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
      *(u16 *)address(row, token) = narrow(value);
  }

  // The logits of the tokens whose bits are set in `wanted`, and -inf for the others.
  METHOD void load_scattered(u64 row, const u32 (&tokens)[OCTET], u32 wanted, float (&values)[OCTET]) const {
    const char *start = address(row, 0);
    u32 bits[OCTET];
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++)
      bits[turn] = !(wanted & 1u << turn) ? 0
                   : dtype == F32         ? ((const u32 *)start)[tokens[turn]]
                                          : ((const u16 *)start)[tokens[turn]];
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++)
      values[turn] = !(wanted & 1u << turn) ? MASKED
                     : dtype == F32         ? widen<F32>(bits[turn])
                     : dtype == F16         ? widen<F16>(bits[turn])
                                            : widen<BF16>(bits[turn]);
  }

  // Eight logits in a row. Tokens past the vocabulary read as -inf.
  METHOD void load_octet(u64 row, u32 first, float (&values)[OCTET]) const {
    const char *at = address(row, first);
    if (first + OCTET > vocab || !is_aligned(at)) {
      u32 tokens[OCTET];
#pragma unroll
      for (u32 turn = 0; turn < OCTET; turn++)
        tokens[turn] = first + turn;
      load_scattered(row, tokens, (1u << min(OCTET, vocab - min(first, vocab))) - 1, values);
    } else if (dtype == F32) {
      unpack<F32>(load_quad(at), values);
      unpack<F32>(load_quad(at + sizeof(Quad)), values + 4);
    } else if (dtype == F16) {
      unpack<F16>(load_quad(at), values);
    } else {
      unpack<BF16>(load_quad(at), values);
    }
  }

  // Values past the vocabulary are dropped.
  METHOD void store_octet(u64 row, u32 first, const float (&values)[OCTET]) const {
    char *at = address(row, first);
    if (first + OCTET > vocab || !is_aligned(at)) {
#pragma unroll
      for (u32 turn = 0; turn < OCTET; turn++)
        if (first + turn < vocab)
          store(row, first + turn, values[turn]);
      return;
    }
    Quad quads[2];
#pragma unroll
    for (u32 word = 0; word < 4; word++) {
      quads[0].words[word] = dtype == F32 ? __float_as_uint(values[word])
                                          : narrow(values[2 * word]) | narrow(values[2 * word + 1]) << 16;
      quads[1].words[word] = __float_as_uint(values[4 + word]);
    }
    store_quad(at, quads[0]);
    if (dtype == F32)
      store_quad(at + sizeof(Quad), quads[1]);
  }

  METHOD u32 narrow(float value) const { return dtype == F16 ? to_f16(value) : to_bf16(value); }
};

// One lane's share of a tile, in registers. A lane holds runs of 16 bytes, so that each load of the warp is
// contiguous.
template <Dtype DTYPE> struct TileShare {
  static constexpr u32 RUN = DTYPE == F32 ? 4 : 8, RUNS = PER_LANE / RUN;
  float values[PER_LANE];

  // Where values[slot] lies in the tile.
  static METHOD u32 offset(u32 slot) { return (slot / RUN * WARP + lane_index()) * RUN + slot % RUN; }

  // From the tile's 32 mask words, this lane's bits: bit `slot` is that of values[slot].
  template <class WordAt> static METHOD u32 mask_bits(WordAt word_at) {
    u32 bits = 0;
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot += RUN)
      bits |= (word_at(offset(slot) / 32) >> offset(slot) % 32 & ((1u << RUN) - 1)) << slot;
    return bits;
  }

  // Tokens past the vocabulary read as -inf.
  METHOD void load(const Logits &logits, u64 row, u32 tile) {
    constexpr u32 SIZE = sizeof(Quad) / RUN;
    const char *start = logits.data + (row * logits.row_stride + tile * TILE) * SIZE;
    const u32 count = logits.vocab - tile * TILE;
    if (count >= TILE && is_aligned(start)) {
#pragma unroll
      for (u32 slot = 0; slot < PER_LANE; slot += RUN)
        unpack<DTYPE>(load_quad(start + offset(0) * SIZE + slot * WARP * SIZE), values + slot);
      return;
    }
#pragma unroll
    for (u32 first = 0; first < PER_LANE; first += RUN) {
      if (offset(first) + RUN <= count && is_aligned(start)) {
        unpack<DTYPE>(load_quad(start + offset(first) * SIZE), values + first);
        continue;
      }
#pragma unroll
      for (u32 slot = first; slot < first + RUN; slot++) {
        const u32 at = offset(slot);
        values[slot] = at >= count
                           ? MASKED
                           : widen<DTYPE>(DTYPE == F32 ? ((const u32 *)start)[at] : ((const u16 *)start)[at]);
      }
    }
  }
};
