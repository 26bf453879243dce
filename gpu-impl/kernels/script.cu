// A stand-in for a model: a token cache in place of keys and values, and scripted logits.
#include "logits.cuh"
#include "sequences.cuh"

// The rows that a model is run on. Row r belongs to prompt r / width.
struct Batch {
  Sequences prompts;
  const u32 *lengths; // [prompts]: the tokens generated so far
  const u32 *live;    // [prompts]: how many of a prompt's rows, from its first, are in use
  u32 width, capacity;

  METHOD bool uses(u32 row) const { return row % width < live[row / width]; }
};

struct Attend {
  Batch batch;
  const u32 *tokens;      // [rows]: each row's newest token
  const u32 *indirection; // [rows][capacity]: the row of the cache that holds each position
  u32 *cache;             // [rows][capacity]: written once a position, and never reordered
  u32 *seen;              // [rows][capacity], out: each row's history, as the cache gives it
};

// Stores each row's newest token, and reads its history back through the indirection. Grid: a block a row.
KERNEL(script_attend, 256, Attend) {
  const u32 row = blockIdx.x, length = args.batch.lengths[row / args.batch.width];
  if (!args.batch.uses(row))
    return;
  const u64 capacity = args.batch.capacity;
  BLOCK_FOR(position, length) {
    const u64 own = row * capacity + position;
    if (position == length - 1)
      args.cache[own] = args.tokens[row];
    args.seen[own] = args.cache[args.indirection[own] * capacity + position];
  }
}

// Either drawn from `seed`, or `fill` but for the exceptions [first .. end).
struct ScriptedRow {
  u32 is_seeded, seed;
  float fill;
  u32 first, end;
};

struct Script {
  Batch batch;
  const u32 *generated;    // [rows][capacity]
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

// Writes each row's logits. Grid: a block a row.
KERNEL(script_logits, 1024, Script) {
  __shared__ u32 found, found_hash;
  const u32 row = blockIdx.x, prompt = row / args.batch.width;
  if (!args.batch.uses(row))
    return;
  if (threadIdx.x == 0) {
    const Sequence generated = {args.generated + (u64)row * args.batch.capacity, args.batch.lengths[prompt]};
    const History history = {args.batch.prompts[prompt], generated};
    found = find(args.histories, history);
    found_hash = history_hash(args.rows[found].seed, history);
  }
  __syncthreads();
  const ScriptedRow scripted = args.rows[found];
  const Logits logits = args.logits;
  const u32 hash = found_hash;
  BLOCK_FOR(token, logits.vocab)
    logits.store(row, token, scripted.is_seeded ? seeded_logit(hash, token) : scripted.fill);
  __syncthreads();
  BLOCK_FOR(index, scripted.end - scripted.first)
    logits.store(row, args.exception_tokens[scripted.first + index],
                 args.exception_values[scripted.first + index]);
}
