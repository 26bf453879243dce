// Parts of a row, in shared memory. Their values are in the order of their tokens, so a part breaks ties and
// shares out draws as the row does. `vocab` counts a part's values, and -inf pads it past the row's end.
#pragma once
#include "row.cuh"

// A part has room for PART_GROUPS groups of GROUP consecutive tokens, and its block has a thread for each.
constexpr u32 GROUP = 32, PART_GROUPS = 256, PART = GROUP * PART_GROUPS;

// Consecutive tokens.
struct Slice : Row {
  u32 first, row_end;

  METHOD u32 slot(u32 token) const { return token < row_end ? token - first : vocab; }

  // Each warp copies its tile. Returns whether this thread's logits are free of NaN and +inf.
  template <Dtype DTYPE> METHOD bool load(const Logits &logits, u32 row) const {
    if (warp_index() * TILE >= vocab)
      return true;
    TileShare<DTYPE> share;
    share.load(logits, row, first / TILE + warp_index());
    bool sound = true;
#pragma unroll
    for (u32 held = 0; held < PER_LANE; held += 4) {
      Quad quad;
#pragma unroll
      for (u32 word = 0; word < 4; word++) {
        sound &= share.values[held + word] < INFINITE;
        quad.words[word] = __float_as_uint(share.values[held + word]);
      }
      store_quad(values + warp_index() * TILE + share.offset(held), quad);
    }
    return sound;
  }

  // The ordered bits of the best value in this thread's group, or 0 if all are banned.
  METHOD u32 lead() const {
    if (threadIdx.x * GROUP >= vocab)
      return 0;
    float best = MASKED;
#pragma unroll
    for (u32 turn = 0; turn < GROUP / 4; turn++) {
      // Neighbours start at different quads, and so in different banks.
      const Quad quad = load_quad(values + threadIdx.x * GROUP + (threadIdx.x + turn) * 4 % GROUP);
#pragma unroll
      for (const u32 word : quad.words)
        best = fmaxf(best, __uint_as_float(word));
    }
    return best > MASKED ? ordered_bits(best) : 0;
  }
};

// Chosen groups.
struct Excerpt : Row {
  const u32 *groups; // ascending
  u32 row_end;

  METHOD u32 token(u32 slot) const { return groups[slot / GROUP] * GROUP + slot % GROUP; }

  METHOD u32 slot(u32 token) const {
    const u32 found = lower_bound(groups, 0, vocab / GROUP, token / GROUP) * GROUP + token % GROUP;
    return token < row_end && found < vocab && groups[found / GROUP] == token / GROUP ? found : vocab;
  }

  // The whole block copies the logits.
  METHOD void load(const Logits &logits, u32 row) const {
    BLOCK_FOR(octet, vocab / OCTET) {
      float loaded[OCTET];
      logits.load_octet(row, token(octet * OCTET), loaded);
      as_logits().store_octet(0, octet * OCTET, loaded);
    }
  }
};
