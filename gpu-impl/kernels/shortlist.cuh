// The best few of a stream of distinct keys, in bounded memory.
// Every thread of the block must call these methods.
#pragma once
#include "select.cuh"

struct Shortlist {
  SelectScratch &scratch;
  u32 &listed; // in shared memory; it must start at 0
  u64 *keys;   // [room]
  u32 room, depth;
  u64 cut;       // no key below it is wanted
  u32 count = 0; // of `keys`, which hold the best `depth` so far and perhaps others

  // Each thread offers its own keys. One that finds no room is offered again once the list is trimmed.
  template <u32 COUNT> METHOD void offer(u64 (&offered)[COUNT]) {
    for (;;) {
#pragma unroll
      for (u64 &key : offered) {
        const u32 at = key >= cut ? atomicAdd(&listed, 1u) : room;
        if (at < room) {
          keys[at] = key;
          key = 0;
        }
      }
      __syncthreads();
      const u32 wanted = listed;
      __syncthreads();
      count = min(wanted, room);
      if (wanted <= room)
        return;
      trim();
    }
  }

  // Keeps only the best `depth`, and raises the cut to them.
  METHOD void trim() {
    if (count <= depth)
      return;
    cut = max(cut, block_cut(scratch, count, depth, [keys = keys](u32 index) { return keys[index]; }));
    if (threadIdx.x == 0)
      listed = 0;
    for (u32 first = 0; first < count; first += blockDim.x) {
      const u64 key = first + threadIdx.x < count ? keys[first + threadIdx.x] : 0;
      __syncthreads();
      if (key >= cut)
        keys[atomicAdd(&listed, 1u)] = key;
    }
    __syncthreads();
    count = depth;
  }
};
