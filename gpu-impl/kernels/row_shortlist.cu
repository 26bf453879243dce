// Sampling a long row from a shortlist, whose leads many blocks find. Every block has PART_GROUPS threads.
#include "row_shortlist.cuh"
#include "rows.cuh"

struct Plan {
  u32 head;  // the length of the head
  u32 depth; // the groups that the shortlist must have, or 0 if the chain has no use for one
};

struct Shortlisting {
  Rows rows;
  const Plan *plans;  // [chains]
  u32 *leads;         // [rows][slices][PART_GROUPS], as ordered bits
  u32 *slice_bests;   // [rows][slices]: the best lead, or UNSOUND
  u64 *slice_weights; // [rows][slices], if the truncation is top-p
  u64 slices;
};

constexpr u32 UNSOUND = ~0u;

DEVICE Chain chain_of(const Shortlisting &args, u32 row) {
  const Pipeline &pipeline = args.rows.pipeline;
  const u32 chain = pipeline.chains == 1 ? 0 : row;
  const Plan plan = args.plans[chain];
  const Processor *first = pipeline.processors + pipeline.chain_starts[chain];
  return {first, first + plan.head, pipeline.processors + pipeline.chain_starts[chain + 1],
          args.rows.histories.is_too_long(row) ? 0 : plan.depth};
}

// The whole block finds the row's best lead, or UNSOUND.
DEVICE u32 best_lead(const Shortlisting &args, Partials &partials, u32 row) {
  return block_max(partials,
                   threadIdx.x < args.slices ? args.slice_bests[row * args.slices + threadIdx.x] : 0);
}

struct SliceScratch {
  alignas(16) float values[PART];
  u32 mask[PART / 32];
  Partials partials;
};

DEVICE Slice own_slice(const Shortlisting &args, SliceScratch &scratch) {
  const u32 vocab = args.rows.logits.vocab, first = blockIdx.x % (u32)args.slices * PART;
  return {{scratch.values, min(PART, divide_up(vocab - first, TILE) * TILE)}, first, vocab};
}

// The whole block fills its slice, and applies the head. Returns whether this thread met no bad logit.
DEVICE bool prepare(const Rows &rows, SliceScratch &scratch, const Slice &slice, u32 row,
                    const Chain &chain) {
  const Logits &logits = rows.logits;
  const bool sound = logits.dtype == F32   ? slice.load<F32>(logits, row)
                     : logits.dtype == F16 ? slice.load<F16>(logits, row)
                                           : slice.load<BF16>(logits, row);
  __syncthreads();
  for (const Processor *processor = chain.first; processor < chain.truncation; processor++) {
    adjust(rows.pipeline, scratch.mask, slice, rows.input(row), *processor);
    __syncthreads();
  }
  return sound;
}

// Writes `leads` and `slice_bests`, and bans every token of the processed row. Grid: a block a slice.
KERNEL(shortlist_scan, PART_GROUPS, Shortlisting) {
  __shared__ SliceScratch scratch;
  const u32 row = blockIdx.x / (u32)args.slices;
  const Chain chain = chain_of(args, row);
  if (!chain.depth)
    return;
  const Slice slice = own_slice(args, scratch);
  write_words((u32 *)args.rows.pipeline.row(row).values + slice.first, min(PART, slice.row_end - slice.first),
              nullptr, __float_as_uint(MASKED));
  const bool sound = prepare(args.rows, scratch, slice, row, chain);
  const u32 lead = slice.lead(), best = block_max(scratch.partials, sound ? lead : UNSOUND);
  args.leads[(u64)blockIdx.x * PART_GROUPS + threadIdx.x] = lead;
  if (threadIdx.x == 0)
    args.slice_bests[blockIdx.x] = best;
}

// Writes `slice_weights`. A weight is rounded against the row's best value, which the scan could not know.
// Grid: a block a slice.
KERNEL(shortlist_weigh, PART_GROUPS, Shortlisting) {
  __shared__ SliceScratch scratch;
  const u32 row = blockIdx.x / (u32)args.slices;
  const Chain chain = chain_of(args, row);
  if (!chain.depth || chain.truncation->kind != TOP_P)
    return;
  const Slice slice = own_slice(args, scratch);
  prepare(args.rows, scratch, slice, row, chain);
  const Mass mass = {true, from_ordered_bits(best_lead(args, scratch.partials, row))};
  const u64 weight = total_mass(scratch.partials, slice, mass);
  if (threadIdx.x == 0)
    args.slice_weights[blockIdx.x] = weight;
}

struct SettleScratch : ShortlistScratch {
  u64 span_ends[PART_GROUPS];
};

// Writes the row's results, unless its input is bad or its shortlist might lack a token that stays.
DEVICE bool settle(const Shortlisting &args, SettleScratch &scratch) {
  const Rows &rows = args.rows;
  const u32 row = blockIdx.x, vocab = rows.logits.vocab;
  const Chain chain = chain_of(args, row);
  if (!chain.depth || rows.histories.is_bad(scratch.partials, row, vocab))
    return false;
  const u32 top = best_lead(args, scratch.partials, row);
  if (!top || top == UNSOUND)
    return false;
  const u32 count = args.slices * PART_GROUPS, *leads = args.leads + (u64)row * count;
  if (count <= PART) {
    write_words(scratch.leads(), count, leads);
    leads = scratch.leads();
    __syncthreads();
  }
  const Listed listed = list_groups(scratch, leads, count, chain.depth);
  if (listed.groups > PART_GROUPS)
    return false;

  const Excerpt shortlist = scratch.excerpt(listed.groups, vocab);
  shortlist.load(rows.logits, row);
  __syncthreads();
  const auto weigh = [&](Mass) {
    return threadIdx.x < args.slices ? args.slice_weights[row * args.slices + threadIdx.x] : 0;
  };
  if (!run_chain(rows.pipeline, scratch, shortlist, rows.input(row), chain, listed.floor, top, weigh))
    return false;
  write_back(shortlist, rows.pipeline.row(row).values);
  const Best best = shortlist.best(scratch.partials);
  write_tokens(rows, scratch.partials, Shares(shortlist, scratch.span_ends, best.value), best,
               [&](u32 slot) { return shortlist.token(slot); });
  return true;
}

// Writes `settled`, which leaves the other rows to sample_rows. Grid: a block a row.
KERNEL(shortlist_settle, PART_GROUPS, Shortlisting) {
  __shared__ SettleScratch scratch;
  const bool settled = settle(args, scratch);
  if (threadIdx.x == 0)
    args.rows.settled[blockIdx.x] = settled;
}
