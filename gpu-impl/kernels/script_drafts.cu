// The scripted model and its drafter, in a generation without beams.
#include "row.cuh"
#include "script.cuh"

struct Speculation {
  Model model;
  Sequences prompts;
  const u32 *generated;      // [sequences][capacity]
  const u32 *lengths, *live; // [sequences]
  u32 *extended;             // [sequences][capacity + draft_length]: the generated tokens, then the drafts
  i64 *drafts;               // [sequences][draft_length]; -1 once the drafter has nothing to propose
  u32 capacity, draft_length;

  METHOD u32 *extended_of(u32 sequence) const { return extended + (u64)sequence * (capacity + draft_length); }
};

// Writes the drafter's greedy chain. Its logits are f32. Grid: a block a sequence.
KERNEL(script_draft, 1024, Speculation) {
  __shared__ Lookup lookup;
  __shared__ Partials partials;
  const u32 sequence = blockIdx.x, length = args.lengths[sequence];
  if (!args.live[sequence])
    return;
  u32 *extended = args.extended_of(sequence);
  i64 *drafts = args.drafts + (u64)sequence * args.draft_length;
  BLOCK_FOR(position, length)
    extended[position] = args.generated[(u64)sequence * args.capacity + position];
  BLOCK_FOR(offset, args.draft_length)
    drafts[offset] = -1;
  __syncthreads();
  const Row row = {(float *)args.model.logits.address(sequence, 0), args.model.logits.vocab};
  for (u32 offset = 0; offset < args.draft_length; offset++) {
    write_scripted_row(args.model, lookup, sequence, {args.prompts[sequence], {extended, length + offset}});
    __syncthreads();
    const Best best = row.best(partials);
    if (best.fault)
      return;
    if (threadIdx.x == 0)
      drafts[offset] = extended[length + offset] = best.token;
  }
}

// Writes the logits after each sequence, and after each of its drafts. Grid: a block a row.
KERNEL(script_drafted_logits, 1024, Speculation) {
  __shared__ Lookup lookup;
  const u32 sequence = blockIdx.x / (args.draft_length + 1), offset = blockIdx.x % (args.draft_length + 1);
  if (!args.live[sequence] || (offset && args.drafts[(u64)sequence * args.draft_length + offset - 1] < 0))
    return;
  const u32 *tokens = offset ? args.extended_of(sequence) : args.generated + (u64)sequence * args.capacity;
  write_scripted_row(args.model, lookup, blockIdx.x,
                     {args.prompts[sequence], {tokens, args.lengths[sequence] + offset}});
}
