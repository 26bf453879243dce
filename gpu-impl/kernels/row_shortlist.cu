// Sampling a long row from a shortlist. A chain's *head* is what comes before its first truncation, and a
// group's *lead* is its best value after the head. Only the groups with the best leads can hold a token that
// the truncation keeps, so the chain runs on those alone. Every block has PART_GROUPS threads.
#include "row_parts.cuh"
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

// One row's processors.
struct Chain {
  const Processor *first, *truncation, *end;
  u32 depth;
};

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

struct SettleScratch {
  // The leads are done with before the values are written.
  union alignas(16) {
    u32 leads[PART];
    float values[PART];
  };
  u64 span_ends[PART_GROUPS];
  u32 groups[PART_GROUPS], short_mask[PART / 32];
  Partials partials;
  SelectScratch select;
  MassHistogram histogram;

  METHOD u32 *mask(const Pipeline &) { return short_mask; }
};

// The groups whose leads reach a floor: at least `depth`, or else all that are not banned, with a floor of 1.
struct Listed {
  u32 floor, groups;
};

// The whole block writes the groups to `scratch.groups`, as far as there is room. Ends with a barrier.
DEVICE Listed list_groups(const Shortlisting &args, SettleScratch &scratch, u32 depth) {
  const u32 each = args.slices, count = each * PART_GROUPS;
  const u32 *leads = args.leads + (u64)blockIdx.x * count;
  if (count <= PART) {
    write_words(scratch.leads, count, leads);
    leads = scratch.leads;
    __syncthreads();
  }
  const auto key_at = [leads](u32 group) { return (u64)leads[group] << 32; };
  const u64 cut = block_cut(scratch.select, count, depth, key_at, min(depth / 4, PART_GROUPS - depth));
  const u32 floor = max((u32)(cut >> 32), 1u), first = threadIdx.x * each;
  u32 mine = 0;
  for (u32 group = first; group < first + each; group++)
    mine += leads[group] >= floor;
  const u32 end = block_prefix_sum(scratch.partials, mine);
  for (u32 group = first, at = end - mine; at < min(end, PART_GROUPS); group++)
    if (leads[group] >= floor)
      scratch.groups[at++] = group;
  const u32 groups = block_sum(scratch.partials, mine);
  __syncthreads();
  return {floor, groups};
}

// Whether the truncation would ban every value below the floor. For top-p it sets `unlisted` to their weight.
DEVICE bool cuts_above(const Shortlisting &args, Partials &partials, const Row &shortlist,
                       const Processor &truncation, u32 floor, float best, u64 &unlisted) {
  // The depth sees to a count, be it k or the least to keep.
  if (floor == 1 || truncation.kind == TOP_K)
    return true;
  const Mass mass = {true, best};
  // Rounding may give a lower value a little more weight, but by far less than this.
  if (truncation.kind == MIN_P)
    return (double)mass(from_ordered_bits(floor)) * 1.001 + 2 <
           truncation.amount * (double)(1ull << ROW_BITS);
  const u64 *weights = args.slice_weights + blockIdx.x * args.slices;
  const u64 total = block_sum(partials, threadIdx.x < args.slices ? weights[threadIdx.x] : 0);
  const u64 listed = total_mass(partials, shortlist, mass);
  unlisted = total - listed;
  return listed >= nucleus_mass(total, truncation.amount, args.rows.pipeline.top_p_must_pass);
}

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
  const Listed listed = list_groups(args, scratch, chain.depth);
  if (listed.groups > PART_GROUPS)
    return false;

  const Excerpt shortlist = {{scratch.values, listed.groups * GROUP}, scratch.groups, vocab};
  shortlist.load(rows.logits, row);
  __syncthreads();
  for (const Processor *processor = chain.first; processor < chain.end; processor++) {
    u64 unlisted = 0;
    if (processor == chain.truncation) {
      // What is left is exactly the row's values from the floor up.
      shortlist.map([&](float value, u32) { return ordered_bits(value) < listed.floor ? MASKED : value; });
      if (!cuts_above(args, scratch.partials, shortlist, *processor, listed.floor, from_ordered_bits(top),
                      unlisted))
        return false;
    }
    apply(rows.pipeline, scratch, shortlist, rows.input(row), *processor, unlisted);
    __syncthreads();
  }

  float *processed = rows.pipeline.row(row).values;
  shortlist.each([&](float value, u32 slot) {
    if (value > MASKED)
      processed[shortlist.token(slot)] = value;
  });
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
