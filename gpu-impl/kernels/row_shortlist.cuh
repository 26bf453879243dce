// Running a chain on a shortlist. A chain's *head* is what comes before its first truncation, and a group's
// *lead* is its best value after the head. Only the groups with the best leads can hold a token that the
// truncation keeps, so the chain runs on those alone.
// Every thread of the block must call these functions, with the same arguments.
#pragma once
#include "draw.cuh"
#include "row_parts.cuh"

// The processors that a row still needs.
struct Chain {
  const Processor *first, *truncation, *end;
  u32 depth;
};

// Declare one as __shared__. The row's mask, the leads and the values take turns at one array.
struct ShortlistScratch : RowScratch {
  static_assert(PART <= SHARED_WORDS);
  u32 groups[PART_GROUPS], part_mask[PART / 32];
  SelectScratch select;

  METHOD u32 *leads() { return short_mask; }
  METHOD Excerpt excerpt(u32 count, u32 vocab) {
    return {{(float *)short_mask, count * GROUP}, groups, vocab};
  }
};

// The groups whose leads reach a floor: at least `depth`, or else all that are not banned, with a floor of 1.
struct Listed {
  u32 floor, groups;
};

// Writes the groups to `scratch.groups`, as far as there is room. Ends with a barrier.
DEVICE Listed list_groups(ShortlistScratch &scratch, const u32 *leads, u32 count, u32 depth) {
  const auto key_at = [leads](u32 group) { return (u64)leads[group] << 32; };
  const u64 cut = block_cut(scratch.select, count, depth, key_at, min(depth / 4, PART_GROUPS - depth));
  const u32 floor = max((u32)(cut >> 32), 1u), each = divide_up(count, blockDim.x);
  const u32 first = threadIdx.x * each;
  u32 mine = 0;
  for (u32 group = first; group < min(first + each, count); group++)
    mine += leads[group] >= floor;
  const u32 end = block_prefix_sum(scratch.partials, mine);
  for (u32 group = first, at = end - mine; at < min(end, PART_GROUPS); group++)
    if (leads[group] >= floor)
      scratch.groups[at++] = group;
  const u32 groups = block_sum(scratch.partials, mine);
  __syncthreads();
  return {floor, groups};
}

// Whether the truncation would ban every value below the floor. For top-p it sets `unlisted` to their weight,
// and weigh(mass) gives this thread's share of the whole row's.
template <class Weigh>
DEVICE bool cuts_above(const Pipeline &pipeline, Partials &partials, const Row &shortlist,
                       const Processor &truncation, u32 floor, float best, Weigh weigh, u64 &unlisted) {
  // The depth sees to a count, be it k or the least to keep.
  if (floor == 1 || truncation.kind == TOP_K)
    return true;
  const Mass mass = {true, best};
  // Rounding may give a lower value a little more weight, but by far less than this.
  if (truncation.kind == MIN_P)
    return (double)mass(from_ordered_bits(floor)) * 1.001 + 2 <
           truncation.amount * (double)(1ull << ROW_BITS);
  const u64 total = block_sum(partials, weigh(mass)), listed = total_mass(partials, shortlist, mass);
  unlisted = total - listed;
  return listed >= nucleus_mass(total, truncation.amount, pipeline.top_p_must_pass);
}

// Returns false if the shortlist might lack a token that stays. `top` is the best lead.
template <class Weigh>
DEVICE bool run_chain(const Pipeline &pipeline, ShortlistScratch &scratch, const Excerpt &shortlist,
                      const RowInput &input, const Chain &chain, const u32 &floor, const u32 &top,
                      Weigh weigh) {
  for (const Processor *processor = chain.first; processor < chain.end; processor++) {
    u64 unlisted = 0;
    if (processor == chain.truncation) {
      // What is left is exactly the row's values from the floor up.
      shortlist.map([&](float value, u32) { return ordered_bits(value) < floor ? MASKED : value; });
      if (!cuts_above(pipeline, scratch.partials, shortlist, *processor, floor, from_ordered_bits(top), weigh,
                      unlisted))
        return false;
    }
    apply(pipeline, scratch, scratch.part_mask, shortlist, input, *processor, unlisted);
    __syncthreads();
  }
  return true;
}

// Copies the tokens that stay to a row in which all are banned.
DEVICE void write_back(const Excerpt &shortlist, float *row) {
  shortlist.each([&](float value, u32 slot) {
    if (value > MASKED)
      row[shortlist.token(slot)] = value;
  });
}
