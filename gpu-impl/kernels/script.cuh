// Evaluating a scripted model. common/src/model.rs defines its seeded rows.
#pragma once
#include "logits.cuh"
#include "sequences.cuh"

// Either drawn from `seed`, or `fill` but for the exceptions [first .. end).
struct ScriptedRow {
  u32 is_seeded, seed;
  float fill;
  u32 first, end;
};

struct Model {
  Sequences histories;     // in lexicographic order
  const ScriptedRow *rows; // [histories + 1]: the last is the default
  const u32 *exception_tokens;
  const float *exception_values;
  Logits logits; // [rows][vocab], out
};

constexpr u32 GOLDEN = 0x9e3779b9u;

DEVICE u32 mix(u32 value) {
  value = (value ^ value >> 16) * 0x85ebca6bu;
  value = (value ^ value >> 13) * 0xc2b2ae35u;
  return value ^ value >> 16;
}

DEVICE u32 history_hash(u32 seed, const History &history) {
  u32 hash = mix(seed);
  for (u32 position = 0; position < history.length(); position++)
    hash = mix((hash ^ history[position]) + GOLDEN);
  return hash;
}

DEVICE float seeded_logit(u32 hash, u32 token) {
  const u32 draw = mix(hash ^ token * GOLDEN) >> 8 | 1;
  const u32 steps = (__float_as_uint(16777216.0f) - __float_as_uint((float)draw)) >> 15;
  return __uint_as_float(__float_as_uint((float)steps * (1.0f / 256)) & 0xffff0000u);
}

DEVICE i32 compare(const Sequence &listed, const History &history) {
  for (u32 position = 0; position < min(listed.length, history.length()); position++)
    if (listed[position] != history[position])
      return listed[position] < history[position] ? -1 : 1;
  return (i32)listed.length - (i32)history.length();
}

// The index of a history in the list, or the list's length.
DEVICE u32 find(const Sequences &histories, const History &history) {
  for (u32 begin = 0, end = histories.count; begin < end;) {
    const u32 middle = begin + (end - begin) / 2;
    const i32 order = compare(histories[middle], history);
    if (order == 0)
      return middle;
    if (order < 0)
      begin = middle + 1;
    else
      end = middle;
  }
  return histories.count;
}

// Declare one as __shared__.
struct Lookup {
  u32 found, hash;
};

// The whole block writes the logits that follow a history, which only its first thread reads.
DEVICE void write_scripted_row(const Model &model, Lookup &lookup, u32 row, const History &history) {
  if (threadIdx.x == 0) {
    lookup.found = find(model.histories, history);
    lookup.hash = history_hash(model.rows[lookup.found].seed, history);
  }
  __syncthreads();
  const ScriptedRow scripted = model.rows[lookup.found];
  const Logits logits = model.logits;
  const u32 hash = lookup.hash;
  BLOCK_FOR(token, logits.vocab)
    logits.store(row, token, scripted.is_seeded ? seeded_logit(hash, token) : scripted.fill);
  __syncthreads();
  BLOCK_FOR(index, scripted.end - scripted.first)
    logits.store(row, model.exception_tokens[scripted.first + index],
                 model.exception_values[scripted.first + index]);
}
