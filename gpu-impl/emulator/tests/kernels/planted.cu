// A small kernel into which the emulator's tests plant one fault at a time.
enum Fault {
  NONE,
  MISSING_BARRIER,
  DIVERGENT_BARRIER,
  DIVERGENT_SHUFFLE,
  MISSING_WARP_BARRIER,
  GLOBAL_OVERRUN,
  SHARED_OVERRUN,
  MISALIGNED_LOAD,
  UNWRITTEN_SHARED,
  RACE_BETWEEN_BLOCKS,
};

struct Planted {
  const unsigned *input; // [blocks][128][4]
  unsigned *sums;        // [blocks]
  unsigned *arrivals;    // [1 + blocks]: a counter, then the blocks in the order that they ran
  unsigned long long fault;
};

// Sums each block's input. Grid: blocks of 128 threads.
KERNEL(planted_sum, 128, Planted) {
  __shared__ unsigned staged[128], partial[4];
  const unsigned thread = threadIdx.x, fault = args.fault;
  const uint4 loaded =
      *(const uint4 *)(args.input + (blockIdx.x * 128 + thread) * 4 + (fault == MISALIGNED_LOAD));
  staged[thread] = 0;
  if (fault != MISSING_WARP_BARRIER)
    __syncwarp();
  staged[thread ^ 1] = loaded.x + loaded.y + loaded.z + loaded.w;
  __syncwarp();

  unsigned sum = staged[thread];
  for (unsigned flip = 16; flip; flip /= 2)
    if (fault != DIVERGENT_SHUFFLE || thread != 5)
      sum += __shfl_xor_sync(~0u, sum, flip);
  if (thread % 32 == 0 && (fault != UNWRITTEN_SHARED || thread))
    partial[thread / 32 + (fault == SHARED_OVERRUN && thread == 96)] = sum;
  if (fault != MISSING_BARRIER && (fault != DIVERGENT_BARRIER || thread < 64))
    __syncthreads();

  if (thread == 0) {
    const unsigned slot = fault == RACE_BETWEEN_BLOCKS ? 0 : blockIdx.x + (fault == GLOBAL_OVERRUN);
    args.sums[slot] = partial[0] + partial[1] + partial[2] + partial[3];
    args.arrivals[1 + atomicAdd(args.arrivals, 1u)] = blockIdx.x;
  }
}
