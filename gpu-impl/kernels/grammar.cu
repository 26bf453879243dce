// What a grammar adds to a step of generation or verification. It writes each row's mask beforehand, and the
// kernels that choose tokens then see a table with a state for each row.
#include "grammar.cuh"

struct RowMasks {
  Language language;
  const u32 *states; // [rows]
  u32 *traits;       // [rows], out
  u32 *masks;        // [rows][mask_stride], out
};

// A row that has no mask gets a node with no edges. Grid: a block a row.
KERNEL(grammar_masks, 512, RowMasks) {
  const Grammar &grammar = args.language.grammar;
  const u32 row = blockIdx.x, state = args.states[row];
  const bool has_mask =
      grammar.store.holds(state) &&
      grammar.write_mask(state, args.masks + (u64)row * grammar.mask_stride, grammar.mask_stride);
  if (threadIdx.x == 0)
    args.traits[row] = has_mask ? (row + 1) << 1 | grammar.is_match(state) : 0;
}

// Where a sequence stood after so many of its tokens.
struct Bookmark {
  u32 state, length;
};

struct Chains {
  Language language;
  const u32 *generated;      // [sequences][max_steps]
  const u32 *lengths, *live; // [sequences]
  const i64 *drafts;         // [sequences][draft_length]
  Bookmark *bookmarks;       // [sequences]
  u32 *states;               // [sequences][draft_length + 1], out
  u32 sequences, max_steps;
  u64 draft_length;
};

// Follows the tokens that the last step added, and then the drafts. Grid: a thread a sequence.
KERNEL(grammar_chains, 256, Chains) {
  const u64 sequence = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (sequence >= args.sequences)
    return;
  const u32 length = args.lengths[sequence];
  const Bookmark start = length ? args.bookmarks[sequence] : Bookmark{0, 0};
  u32 state = args.live[sequence] ? start.state : STATE_REJECTED;
  for (u32 position = start.length; position < length; position++)
    state = args.language.follow(state, args.generated[sequence * args.max_steps + position]);
  args.bookmarks[sequence] = {state, length};
  u32 *states = args.states + sequence * (args.draft_length + 1);
  states[0] = state;
  for (u32 offset = 0; offset < args.draft_length; offset++) {
    state = args.language.follow(state, args.drafts[sequence * args.draft_length + offset]);
    states[offset + 1] = state;
  }
}
