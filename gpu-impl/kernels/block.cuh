// Reductions over a block. Every thread must call them, and every thread gets the result. They do not order
// memory: a block of one warp passes no barrier in them.
#pragma once
#include "prelude.cuh"

// Declare one as __shared__; calls may follow each other with no barrier between.
struct Partials {
  u64 of_warp[1024 / WARP];
};

// Combines the values of the first `warps` warps, as their last lanes hold them. 0 is neutral.
template <class Combine> DEVICE u64 across_warps(Partials &partials, u64 value, u32 warps, Combine combine) {
  if (blockDim.x == WARP)
    return warps ? value : 0;
  if (lane_index() == WARP - 1)
    partials.of_warp[warp_index()] = value;
  __syncthreads();
  u64 combined = 0;
  for (u32 warp = 0; warp < warps; warp++)
    combined = combine(combined, partials.of_warp[warp]);
  __syncthreads();
  return combined;
}

DEVICE u64 sum_of_warps(Partials &partials, u64 value, u32 warps) {
  return across_warps(partials, value, warps, [](u64 left, u64 right) { return left + right; });
}

DEVICE u64 block_sum(Partials &partials, u64 value) {
  return sum_of_warps(partials, warp_sum(value), blockDim.x / WARP);
}

DEVICE bool block_any(Partials &partials, bool vote) {
  return sum_of_warps(partials, __any_sync(ALL_LANES, vote), blockDim.x / WARP);
}

DEVICE u64 block_max(Partials &partials, u64 value) {
#pragma unroll
  for (u32 flip = WARP / 2; flip; flip /= 2)
    value = max(value, __shfl_xor_sync(ALL_LANES, value, flip));
  return across_warps(partials, value, blockDim.x / WARP,
                      [](u64 left, u64 right) { return max(left, right); });
}

// The sum over this thread and those below it.
DEVICE u64 block_prefix_sum(Partials &partials, u64 value) {
  const u64 within_warp = warp_prefix_sum(value);
  return within_warp + sum_of_warps(partials, within_warp, warp_index());
}
