// Selecting and sorting 64-bit keys within one block. Larger keys are better. 0 means "no key", and no key
// has an upper half of 0.
// Every thread of the block must call these functions, with the same arguments.
#pragma once
#include "prelude.cuh"

// Bits that order as the values do, with -0 equal to +0. Never 0 for a value that is not NaN.
DEVICE u32 ordered_bits(float value) {
  const u32 bits = __float_as_uint(value + 0.0f);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}
DEVICE float from_ordered_bits(u32 bits) { return __uint_as_float(bits >> 31 ? bits & 0x7fffffffu : ~bits); }

constexpr u32 RADIX_BITS = 8, RADIX = 1 << RADIX_BITS;
// The cut that every key passes.
constexpr u64 LOWEST_KEY = 1;

// Declare one as __shared__; calls may follow each other with no barrier between.
struct SelectScratch {
  u32 histogram[RADIX];
  u32 lowest, highest, digit, above, within, gathered;
};

// One warp finds the bin that holds the rank-th best key. `within` is 0 if there are too few keys.
DEVICE void find_digit(SelectScratch &scratch, u32 rank) {
  constexpr u32 BINS_PER_LANE = RADIX / WARP;
  const u32 top = RADIX - 1 - lane_index() * BINS_PER_LANE;
  u32 mine = 0;
  for (u32 bin = 0; bin < BINS_PER_LANE; bin++)
    mine += scratch.histogram[top - bin];
  u32 above = warp_prefix_sum(mine) - mine;
  for (u32 bin = 0; bin < BINS_PER_LANE; bin++) {
    const u32 within = scratch.histogram[top - bin];
    if (above < rank && rank <= above + within) {
      scratch.digit = top - bin;
      scratch.above = above;
      scratch.within = within;
    }
    above += within;
    scratch.histogram[top - bin] = 0;
  }
  if (lane_index() == WARP - 1 && above < rank)
    scratch.within = 0;
}

// A cut such that the keys at or above it are the best `rank` of key_at(0 .. count), and at most `slack` more
// unless keys are equal; all keys, if there are fewer. The cut need not be a key. `rank` is at least 1.
//
// The bins span only the keys' own range. Scores share their leading bits, so digits at fixed places would
// spend the first passes on sending every key to one counter.
template <class KeyAt>
DEVICE u64 block_cut(SelectScratch &scratch, u32 count, u32 rank, KeyAt key_at, u32 slack = 0) {
  if (count < rank)
    return LOWEST_KEY;
  BLOCK_FOR(bin, RADIX)
    scratch.histogram[bin] = 0;
  if (threadIdx.x == 0) {
    scratch.lowest = ~0u;
    scratch.highest = 0;
  }
  u32 lowest = ~0u, highest = 0;
  BLOCK_FOR(index, count) {
    const u32 upper_half = key_at(index) >> 32;
    lowest = min(lowest, upper_half ? upper_half : ~0u);
    highest = max(highest, upper_half);
  }
  __syncthreads();
  if (highest) {
    atomicMin(&scratch.lowest, lowest);
    atomicMax(&scratch.highest, highest);
  }
  __syncthreads();

  // The rank-th key lies less than 2^bits above the cut.
  u64 cut = (u64)scratch.lowest << 32;
  for (u32 bits = 64 - __clz(scratch.highest - scratch.lowest); bits;) {
    const u32 shift = bits - min(bits, RADIX_BITS);
    BLOCK_FOR(index, count) {
      const u64 key = key_at(index), digit = (key - cut) >> shift;
      if (key >= cut && digit < 1u << (bits - shift))
        atomicAdd(&scratch.histogram[digit], 1u);
    }
    __syncthreads();
    if (warp_index() == 0)
      find_digit(scratch, rank);
    __syncthreads();
    if (!scratch.within)
      return LOWEST_KEY;
    cut += (u64)scratch.digit << shift;
    rank -= scratch.above;
    bits = scratch.within - rank > slack ? shift : 0;
  }
  return cut;
}

DEVICE u32 next_power_of_two(u32 count) { return 1u << (32 - __clz(count - 1)); }

// Sorts keys[0 .. count), best first. The array has room for the next power of two. Call it after a barrier;
// it ends with one.
DEVICE void block_sort(u64 *keys, u32 count) {
  if (count < 2)
    return;
  const u32 padded = next_power_of_two(count);
  BLOCK_FOR(extra, padded - count)
    keys[count + extra] = 0;
  __syncthreads();
  for (u32 span = 2; span <= padded; span *= 2)
    for (u32 gap = span / 2; gap; gap /= 2) {
      BLOCK_FOR(pair, padded / 2) {
        const u32 low = 2 * pair - (pair & (gap - 1)), high = low + gap;
        const u64 first = keys[low], second = keys[high];
        if ((first < second) == !(low & span)) {
          keys[low] = second;
          keys[high] = first;
        }
      }
      // A warp's 32 pairs are the same 64 keys for as long as the gap is at most 32.
      const u32 next_gap = gap > 1 ? gap / 2 : span < padded ? span : ~0u;
      if (max(gap, next_gap) <= WARP)
        __syncwarp();
      else
        __syncthreads();
    }
}

// Copies the keys at or above `cut` to `kept`, in any order, and returns their number. Ends with a barrier.
template <class KeyAt>
DEVICE u32 block_gather(SelectScratch &scratch, u32 count, u64 cut, KeyAt key_at, u64 *kept) {
  if (threadIdx.x == 0)
    scratch.gathered = 0;
  __syncthreads();
  BLOCK_FOR(index, count) {
    const u64 key = key_at(index);
    if (key >= cut)
      kept[atomicAdd(&scratch.gathered, 1u)] = key;
  }
  __syncthreads();
  const u32 gathered = scratch.gathered;
  __syncthreads();
  return gathered;
}

// Puts the best `rank` of distinct keys first in `best`, sorted, and returns their number. ROOM is a power of
// two, and at least `rank`. Ends with a barrier.
template <u32 ROOM, class KeyAt>
DEVICE u32 block_best(SelectScratch &scratch, u32 count, u32 rank, KeyAt key_at, u64 (&best)[ROOM]) {
  // Sorting twice the keys costs less than finding a cut.
  const u32 padded = next_power_of_two(rank);
  const u64 cut =
      count <= min(2 * padded, ROOM) ? LOWEST_KEY : block_cut(scratch, count, rank, key_at, padded - rank);
  const u32 found = block_gather(scratch, count, cut, key_at, best);
  block_sort(best, found);
  return min(found, rank);
}
