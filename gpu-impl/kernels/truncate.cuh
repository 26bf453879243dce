// Top-k and top-p as one radix selection: keep the shortest prefix, best first, that has a given mass. Masses
// are integers, so the order in which they are added does not matter, and the row is never sorted.
#pragma once
#include "row.cuh"

// For top-p a token's mass is its weight; for top-k it is 1, unless it is banned.
struct Mass {
  bool is_weight;
  float row_best;
  METHOD u64 operator()(float value) const {
    return is_weight ? row_weight(value, row_best) : value > MASKED;
  }
};

// Declare one as __shared__. A bin has two halves, since only 32-bit shared atomics are native.
struct MassHistogram {
  u32 low[RADIX], high[RADIX];
  u64 above, within;
  u32 digit;

  METHOD u64 operator[](u32 bin) const { return (u64)high[bin] << 32 | low[bin]; }

  METHOD void add(u32 bin, u64 mass) {
    const u32 before = atomicAdd(&low[bin], (u32)mass);
    if (const u32 carried = (mass + before) >> 32)
      atomicAdd(&high[bin], carried);
  }

  // One warp finds the bin in which the mass reaches `needed`, and empties all. `within` is 0 if none does.
  METHOD void find(u64 needed) {
    constexpr u32 BINS_PER_LANE = RADIX / WARP;
    const u32 top = RADIX - 1 - lane_index() * BINS_PER_LANE;
    u64 mine = 0;
    for (u32 step = 0; step < BINS_PER_LANE; step++)
      mine += (*this)[top - step];
    u64 reached = warp_prefix_sum(mine) - mine;
    for (u32 step = 0; mine && step < BINS_PER_LANE; step++) {
      const u32 bin = top - step;
      const u64 mass = (*this)[bin];
      if (reached < needed && needed <= reached + mass) {
        digit = bin;
        above = reached;
        within = mass;
      }
      reached += mass;
      low[bin] = high[bin] = 0;
    }
    if (lane_index() == WARP - 1 && reached < needed)
      within = 0;
  }
};

// The whole block finds the least key of the prefix; 0, if the row has less mass than `needed`, which is at
// least 1. Of tokens that tie with the prefix's last it takes all, or else the lowest ids.
DEVICE u64 prefix_end(MassHistogram &histogram, const Row &row, Mass mass, u64 needed, bool keeps_ties) {
  BLOCK_FOR(bin, RADIX)
    histogram.low[bin] = histogram.high[bin] = 0;
  __syncthreads();
  u64 cut = 0;
  for (i32 shift = 32 + TOKEN_BITS - RADIX_BITS; shift >= 0; shift -= RADIX_BITS) {
    row.each([&](float value, u32 token) {
      const u64 digits = (rank_key(value, token) ^ cut) >> shift;
      if (digits < RADIX)
        if (const u64 own = mass(value))
          histogram.add(digits, own);
    });
    __syncthreads();
    if (warp_index() == 0)
      histogram.find(needed);
    __syncthreads();
    if (!histogram.within)
      return 0;
    cut |= (u64)histogram.digit << shift;
    needed -= histogram.above;
    // The whole bin is kept if not even its lightest token can be spared. Until the value is known, that
    // token may weigh nothing.
    const bool value_is_known = shift <= TOKEN_BITS;
    const u64 lightest = value_is_known ? mass(value_of_key(cut)) : !mass.is_weight;
    if (histogram.within - needed < lightest || (value_is_known && keeps_ties))
      break;
  }
  return cut;
}

// The whole block adds up a row.
DEVICE u64 total_mass(Partials &partials, const Row &row, Mass mass) {
  u64 total = 0;
  row.each([&](float value, u32) { total += mass(value); });
  return block_sum(partials, total);
}

// The mass that top-p must reach: ⌈share × total⌉, and at least 1.
DEVICE u64 nucleus_mass(u64 total, double share, bool must_pass) {
  const double exact = share * (double)total;
  const u64 whole = (u64)exact;
  return max(whole + (must_pass || (double)whole < exact), 1ull);
}
