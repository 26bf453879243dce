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

  // Several threads may ban one token at once.
  METHOD void ban(u32 token) const { atomicExch((u32 *)&values[token], __float_as_uint(MASKED)); }

  // Each thread changes its own share of the tokens.
  template <class Change> METHOD void map(Change change) const {
    BLOCK_FOR(token, vocab)
      values[token] = change(values[token], token);
  }

  // The whole block calls it.
  METHOD Best best(Partials &partials) const {
    float top = MASKED;
    u32 top_token = 0;
    BLOCK_FOR(token, vocab) {
      const float value = values[token];
      top_token = value > top ? token : top_token;
      top = value > top ? value : top;
    }
    const u64 key = block_max(partials, rank_key(top, top_token));
    const float value = value_of_key(key);
    return {value > MASKED ? ROW_SOUND : NOTHING_ALLOWED, ~(u32)key & TOKEN_MASK, value};
  }
};
