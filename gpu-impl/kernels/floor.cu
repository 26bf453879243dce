// Merely reading or writing memory: the floors that benchmarks are measured against.
#include "wide.cuh"

constexpr u32 QUADS_PER_THREAD = 8;

struct Sweep {
  Quad *memory; // [quads]
  u64 quads;
  u32 *sink; // one word, which keeps the reads from being optimised away
};

// Both take a thread for every QUADS_PER_THREAD quads.
template <class Visit> DEVICE void for_quads(const Sweep &sweep, Visit visit) {
  const u64 first = (u64)blockIdx.x * blockDim.x * QUADS_PER_THREAD + threadIdx.x;
#pragma unroll
  for (u32 turn = 0; turn < QUADS_PER_THREAD; turn++)
    if (first + turn * blockDim.x < sweep.quads)
      visit(turn, sweep.memory + first + turn * blockDim.x);
}

KERNEL(floor_read, 256, Sweep) {
  Quad held[QUADS_PER_THREAD] = {};
  for_quads(args, [&](u32 turn, const Quad *quad) { held[turn] = load_quad(quad); });
  u32 digest = 0;
#pragma unroll
  for (const Quad &quad : held)
    digest ^= quad.words[0] ^ quad.words[1] ^ quad.words[2] ^ quad.words[3];
  if (digest == 0x9e3779b9u)
    atomicAdd(args.sink, 1u);
}

KERNEL(floor_write, 256, Sweep) {
  for_quads(args, [](u32 turn, Quad *quad) { store_quad(quad, {{turn, threadIdx.x, blockIdx.x, ~0u}}); });
}
