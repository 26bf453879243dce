// Moving memory 16 bytes at a time.
#pragma once
#include "prelude.cuh"

struct Quad {
  u32 words[4];
};

DEVICE bool is_aligned(const void *address) { return (u64)address % sizeof(Quad) == 0; }

// The address must be aligned.
#ifdef LOGITMUS_EMULATED
DEVICE Quad load_quad(const void *address) { return simt::load_whole<Quad>(address); }
DEVICE void store_quad(void *address, Quad quad) { simt::store_whole(address, quad); }
#else
DEVICE Quad load_quad(const void *address) {
  const uint4 packed = *(const uint4 *)address;
  return {{packed.x, packed.y, packed.z, packed.w}};
}
DEVICE void store_quad(void *address, Quad quad) {
  *(uint4 *)address = uint4{quad.words[0], quad.words[1], quad.words[2], quad.words[3]};
}
#endif

// The whole block writes to[0 .. count): a copy of `from`, or `fill` if that is null. Wherever `to` starts,
// only the words before its first 16-byte boundary and after its last are stored one by one.
DEVICE void write_words(u32 *to, u32 count, const u32 *from, u32 fill = 0) {
  const u32 head = min(count, (u32)(-(u64)to % sizeof(Quad) / 4)), quads = (count - head) / 4;
  if (threadIdx.x < count - 4 * quads) {
    const u32 word = threadIdx.x < head ? threadIdx.x : threadIdx.x + 4 * quads;
    to[word] = from ? from[word] : fill;
  }
  to += head;
  if (!from) {
    BLOCK_FOR(quad, quads)
      store_quad(to + 4 * quad, {{fill, fill, fill, fill}});
    return;
  }
  from += head;
  // A store may alias the next load, so loads overlap only if they are written first.
  constexpr u32 IN_FLIGHT = 4;
  for (u32 first = threadIdx.x; first < quads; first += IN_FLIGHT * blockDim.x) {
    Quad held[IN_FLIGHT];
#pragma unroll
    for (u32 turn = 0; turn < IN_FLIGHT; turn++) {
      const u32 *at = from + 4 * min(first + turn * blockDim.x, quads - 1);
      held[turn] = is_aligned(from) ? load_quad(at) : Quad{{at[0], at[1], at[2], at[3]}};
    }
#pragma unroll
    for (u32 turn = 0; turn < IN_FLIGHT; turn++)
      if (first + turn * blockDim.x < quads)
        store_quad(to + 4 * (first + turn * blockDim.x), held[turn]);
  }
}
