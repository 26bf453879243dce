// One row of f32 values that a whole block works on.
#pragma once
#include "arithmetic.cuh"
#include "block.cuh"
#include "logits.cuh"
#include "select.cuh"

enum RowFault : u32 { ROW_SOUND, NOTHING_ALLOWED, BAD_LOGIT, BAD_HISTORY, BAD_DRAW, BAD_TREE, OVER_LIMIT };

// A row's best token, the lowest of equals, and its value; or why there is none.
struct Best {
  RowFault fault;
  u32 token;
  float value;
};

// Larger keys are better: a value's bits, and below them the token's, inverted.
constexpr i32 TOKEN_BITS = 24;
constexpr u32 TOKEN_MASK = (1u << TOKEN_BITS) - 1;
DEVICE u64 rank_key(float value, u32 token) {
  return (u64)ordered_bits(value) << TOKEN_BITS | (~token & TOKEN_MASK);
}
DEVICE float value_of_key(u64 key) { return from_ordered_bits(key >> TOKEN_BITS); }

// No value is NaN or +inf.
struct Row {
  float *values;
  u32 vocab;

  METHOD Logits as_logits() const { return {(char *)values, vocab, vocab, F32}; }

  // Where `values` has a token. A part of a row (row_parts.cuh) gives `vocab` or more for one that it lacks.
  METHOD u32 slot(u32 token) const { return token; }

  // Several threads may ban one token at once.
  METHOD void ban(u32 token) const { atomicExch((u32 *)&values[token], __float_as_uint(MASKED)); }

  // Each thread visits its own share of the tokens, the same in every call. Wherever the row starts, only the
  // values before its first 16-byte boundary and after its last are moved one by one.
  template <bool WRITES, class Change> METHOD void sweep(Change change) const {
    const u32 head = min(vocab, (u32)(-(u64)values % sizeof(Quad) / 4)), quads = (vocab - head) / 4;
    if (threadIdx.x < vocab - 4 * quads) {
      const u32 token = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * quads;
      const float changed = change(values[token], token);
      if constexpr (WRITES)
        values[token] = changed;
    }
    BLOCK_FOR(index, quads) {
      const u32 first = head + 4 * index;
      Quad quad = load_quad(values + first);
#pragma unroll
      for (u32 word = 0; word < 4; word++)
        quad.words[word] = __float_as_uint(change(__uint_as_float(quad.words[word]), first + word));
      if constexpr (WRITES)
        store_quad(values + first, quad);
    }
  }

  template <class Change> METHOD void map(Change change) const { sweep<true>(change); }

  template <class Visit> METHOD void each(Visit visit) const {
    sweep<false>([&](float value, u32 token) {
      visit(value, token);
      return value;
    });
  }

  // The whole block calls it.
  METHOD Best best(Partials &partials) const {
    float top = MASKED;
    u32 top_token = 0;
    each([&](float value, u32 token) {
      top_token = value > top ? token : value == top ? min(token, top_token) : top_token;
      top = value > top ? value : top;
    });
    const u64 key = block_max(partials, rank_key(top, top_token));
    const float value = value_of_key(key);
    return {value > MASKED ? ROW_SOUND : NOTHING_ALLOWED, ~(u32)key & TOKEN_MASK, value};
  }
};
