// A stand-in for a model: a token cache in place of keys and values, and scripted logits.
#include "script.cuh"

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

struct Script {
  Batch batch;
  const u32 *generated; // [rows][capacity]
  Model model;
};

// Writes each row's logits. Grid: a block a row.
KERNEL(script_logits, 1024, Script) {
  __shared__ Lookup lookup;
  const u32 row = blockIdx.x, prompt = row / args.batch.width;
  if (!args.batch.uses(row))
    return;
  const Sequence generated = {args.generated + (u64)row * args.batch.capacity, args.batch.lengths[prompt]};
  write_scripted_row(args.model, lookup, row, {args.batch.prompts[prompt], generated});
}
