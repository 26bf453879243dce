// A row that one block prepares by itself, from a shortlist where its chain allows.
// Every thread of the block must call these functions, with the same arguments.
#pragma once
#include "row_shortlist.cuh"

// Declare one as __shared__. It holds what there are too few registers for.
struct ListedScratch : ShortlistScratch {
  RowInput input;
  Chain chain;
  Best best;
  u32 floor, top;
  u32 listed; // how many of `groups` have all the row's tokens, or 0 if it took no shortlist
};

// What is left of the head is at most a temperature, which keeps the order of values.
DEVICE float after_head(const Chain &chain, float value) {
  return chain.first == chain.truncation ? value : saturate_upwards(value / (float)chain.first->amount);
}

// Writes the leads, and returns the best. Ends with a barrier.
DEVICE u32 find_leads(ListedScratch &scratch, const Row &row, const Chain &chain) {
  constexpr u32 LANES = GROUP / OCTET;
  u32 top = 0;
  BLOCK_FOR(octet, divide_up(row.vocab, WARP * OCTET) * WARP) {
    float values[OCTET], best = MASKED;
    row.as_logits().load_octet(0, octet * OCTET, values);
#pragma unroll
    for (const float value : values)
      best = fmaxf(best, value);
#pragma unroll
    for (u32 flip = 1; flip < LANES; flip *= 2)
      best = fmaxf(best, __shfl_xor_sync(ALL_LANES, best, flip));
    best = after_head(chain, best);
    const u32 lead = best > MASKED ? ordered_bits(best) : 0;
    if (octet % LANES == 0)
      scratch.leads()[octet / LANES] = lead;
    top = max(top, lead);
  }
  top = block_max(scratch.partials, top);
  __syncthreads();
  return top;
}

// Finishes the row and sets `best` and `listed`, or else leaves all three as they were.
DEVICE void settle(const Pipeline &pipeline, ListedScratch &scratch) {
  const Chain &chain = scratch.chain;
  const auto row = [&] { return pipeline.row(scratch.input.index); };
  const u32 vocab = pipeline.constraint.vocab, top = find_leads(scratch, row(), chain);
  if (!top)
    return;
  const Listed listed = list_groups(scratch, scratch.leads(), divide_up(vocab, GROUP), chain.depth);
  if (listed.groups > PART_GROUPS)
    return;
  if (threadIdx.x == 0) {
    scratch.floor = listed.floor;
    scratch.top = top;
  }

  const Excerpt shortlist = scratch.excerpt(listed.groups, vocab);
  shortlist.load(row().as_logits(), 0);
  __syncthreads();
  const auto weigh = [&](Mass mass) {
    u64 weight = 0;
    row().each([&](float value, u32) { weight += mass(after_head(chain, value)); });
    return weight;
  };
  if (!run_chain(pipeline, scratch, shortlist, scratch.input, chain, scratch.floor, scratch.top, weigh))
    return;
  const Best best = shortlist.best(scratch.partials);
  if (best.fault)
    return;
  if (threadIdx.x == 0) {
    scratch.best = {ROW_SOUND, shortlist.token(best.token), best.value};
    scratch.listed = shortlist.vocab / GROUP;
  }
  write_words((u32 *)row().values, vocab, nullptr, __float_as_uint(MASKED));
  __syncthreads();
  write_back(shortlist, row().values);
}

// As prepare_row, into the pipeline's row `input.index`.
DEVICE const Best &prepare_listed(const Pipeline &pipeline, ListedScratch &scratch, const Logits &logits,
                                  u64 logits_row, const RowInput &input) {
  if (threadIdx.x == 0) {
    scratch.input = input;
    scratch.listed = 0;
  }
  __syncthreads();
  const auto shortcut = [&](u32 &index, u32 end, Best &best) {
    const Processor *processors = pipeline.processors;
    u32 start = index;
    while (start < end && !processors[start].depth)
      start++;
    if (start == end)
      return false;
    for (; index < start; index++) {
      adjust(pipeline, scratch.mask(pipeline), pipeline.row(scratch.input.index), scratch.input,
             processors[index]);
      __syncthreads();
    }
    const Processor *first = processors + index;
    if (threadIdx.x == 0)
      scratch.chain = {first, first + (first->kind == TEMPERATURE), processors + end, first->depth};
    __syncthreads();
    settle(pipeline, scratch);
    __syncthreads();
    index = scratch.chain.first - processors;
    if (scratch.listed)
      best = scratch.best;
    return scratch.listed != 0;
  };
  const Row row = pipeline.row(input.index);
  const Best best = prepare_row(pipeline, scratch, logits, logits_row, row, scratch.input, shortcut);
  __syncthreads();
  if (threadIdx.x == 0)
    scratch.best = best;
  __syncthreads();
  return scratch.best;
}

// As Shares::sum. After a shortlist, it reads only the spans that meet one of its groups.
DEVICE void sum_listed(const Shares &shares, ListedScratch &scratch) {
  shares.sum(scratch.partials, [&](u32 start, u32 end) {
    const u32 next = lower_bound(scratch.groups, 0, scratch.listed, start / GROUP);
    return scratch.listed && (next == scratch.listed || scratch.groups[next] * GROUP >= end);
  });
}
