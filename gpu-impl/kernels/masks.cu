// Applying bitmasks to logits, and matchers that accept, roll back and write their masks.
#include "ban.cuh"
#include "grammar.cuh"

constexpr u32 COLUMNS_PER_BLOCK = 8192;

struct Apply {
  Logits logits;    // [rows][vocab]
  const u32 *masks; // [rows][mask_stride], of which `words` count
  u64 mask_stride;
  const i64 *indices; // [count], or null for the first `count` rows
  u32 *skipped;       // out: how many indices are no row
  u32 rows, words, count;

  METHOD bool is_row(i64 index) const { return index >= 0 && index < rows; }
};

// A column beyond the mask's last word is banned. Grid: for each index, a block every COLUMNS_PER_BLOCK.
KERNEL(apply_masks, 1024, Apply) {
  __shared__ Partials partials;
  if (blockIdx.x == 0) {
    u64 skipped = 0;
    BLOCK_FOR(index, args.indices ? args.count : 0)
      skipped += !args.is_row(args.indices[index]);
    skipped = block_sum(partials, skipped);
    if (threadIdx.x == 0)
      *args.skipped = skipped;
  }
  const u32 parts = divide_up(args.logits.vocab, COLUMNS_PER_BLOCK), index = blockIdx.x / parts;
  if (index >= args.count)
    return;
  const i64 row = args.indices ? args.indices[index] : index;
  if (!args.is_row(row))
    return;
  const u32 *mask = args.masks + row * args.mask_stride, first = blockIdx.x % parts * COLUMNS_PER_BLOCK;
  ban_absent(args.logits, row, first, min(first + COLUMNS_PER_BLOCK, args.logits.vocab),
             [&](u32 word) { return word < args.words ? mask[word] : 0; });
}

// A matcher's earlier states form a ring, of which the `filled` before `next` are in use.
struct Ring {
  u32 next, filled;
};

struct Matchers {
  Language language;
  u32 *states;       // [matchers]
  u32 *earlier;      // [matchers][capacity]
  Ring *rings;       // [matchers]
  u32 *moved;        // [matchers], out
  const i64 *tokens; // [matchers][length], for matcher_accept
  const u32 *counts; // [matchers], for matcher_rollback
  u32 *masks;        // [matchers][mask_stride], out of matcher_masks
  u64 mask_stride;
  u32 matchers, capacity, length;
};

// Accepts tokens up to the first that is not allowed, or through one that passes a limit.
// Grid: a thread a matcher.
KERNEL(matcher_accept, 256, Matchers) {
  const u64 matcher = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (matcher >= args.matchers)
    return;
  Ring ring = args.rings[matcher];
  u32 state = args.states[matcher], moved = 0;
  for (; moved < args.length && state != STATE_OVER_LIMIT; moved++) {
    const u32 next = args.language.follow(state, args.tokens[matcher * args.length + moved]);
    if (next == STATE_REJECTED)
      break;
    if (args.capacity) {
      args.earlier[matcher * args.capacity + ring.next] = state;
      ring = {(ring.next + 1) % args.capacity, min(ring.filled + 1, args.capacity)};
    }
    state = next;
  }
  args.rings[matcher] = ring;
  args.states[matcher] = state;
  args.moved[matcher] = moved;
}

// A rollback beyond the earlier states changes nothing. Grid: a thread a matcher.
KERNEL(matcher_rollback, 256, Matchers) {
  const u64 matcher = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (matcher >= args.matchers)
    return;
  Ring &ring = args.rings[matcher];
  const u32 count = args.counts[matcher] <= ring.filled ? args.counts[matcher] : 0;
  args.moved[matcher] = count;
  if (!count)
    return;
  ring = {(ring.next + args.capacity - count) % args.capacity, ring.filled - count};
  args.states[matcher] = args.earlier[matcher * args.capacity + ring.next];
}

// After EOS, or over a limit, a mask allows nothing. Grid: a block a matcher.
KERNEL(matcher_masks, 512, Matchers) {
  const u32 state = args.states[blockIdx.x];
  u32 *mask = args.masks + blockIdx.x * args.mask_stride;
  if (!args.language.is_live(state))
    return write_words(mask, args.language.table.words, nullptr);
  if (!args.language.write_mask(state, mask) && threadIdx.x == 0)
    args.states[blockIdx.x] = STATE_OVER_LIMIT;
}
