// Setting the logits that a bitmask lacks to -inf.
#pragma once
#include "logits.cuh"

// The whole block masks tokens [begin, end) of a row; word_at(w) gives word w of its mask. A thread takes 16
// aligned bytes, wherever the row starts, and reads them only if some of their tokens stay.
template <class WordAt>
DEVICE void ban_absent(const Logits &logits, u64 row, u32 begin, u32 end, WordAt word_at) {
  const bool single = logits.dtype == F32;
  const u32 minus_infinity = single ? 0xff800000u : logits.dtype == F16 ? 0xfc00fc00u : 0xff80ff80u;
  const u32 run = single ? 4 : 8, lead = (u64)logits.address(row, begin) % sizeof(Quad) / (single ? 4 : 2);
  BLOCK_FOR(index, divide_up(lead + end - begin, run)) {
    const u32 first = index ? begin + index * run - lead : begin;
    const u32 count = min(begin + (index + 1) * run - lead, end) - first, all = (1u << count) - 1;
    const u64 allowed = word_at(first / 32) | (u64)word_at((first + count - 1) / 32) << 32;
    const u32 banned = ~(allowed >> first % 32) & all;
    if (count < run) {
      for (u32 left = banned; left; left &= left - 1)
        logits.store(row, first + __ffs(left) - 1, MASKED);
    } else if (banned) {
      Quad quad = banned == all ? Quad{} : load_quad(logits.address(row, first));
#pragma unroll
      for (u32 word = 0; word < 4; word++) {
        const u32 low = banned >> (single ? word : 2 * word) & 1,
                  high = banned >> (single ? word : 2 * word + 1) & 1;
        const u32 replaced = low * 0xffffu | high * 0xffff0000u;
        quad.words[word] = (quad.words[word] & ~replaced) | (minus_infinity & replaced);
      }
      store_quad(logits.address(row, first), quad);
    }
  }
}
