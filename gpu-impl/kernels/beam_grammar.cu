// What a grammar adds to a beam step: each live beam's state, from its parent's, and its mask. The other
// kernels then see a node with a ready mask.
#include "beam.cuh"
#include "grammar.cuh"

struct GrammarBeams {
  Beams beams;
  Grammar grammar;
  u32 *states; // [2][rows]: the steps take turns, since one beam's row is another's parent
  u32 *masks;  // [rows][mask_stride], out
};

// Writes `nodes` too. Grid: a block a row.
KERNEL(beam_grammar, 512, GrammarBeams) {
  __shared__ Partials partials;
  __shared__ u32 followed;
  const Beams &beams = args.beams;
  const Grammar &grammar = args.grammar;
  const u32 row = blockIdx.x, steps = beams.steps[row / beams.width];
  if (!beams.is_live(row))
    return;
  if (threadIdx.x == 0) {
    // A collection that was not told of this search may have dropped the parent's state.
    const u32 before = steps ? args.states[(u64)(~steps & 1) * beams.rows() + beams.parents[row]] : 0;
    followed = steps && grammar.store.holds(before) ? grammar.follow(before, beams.tokens[row]) : before;
    args.states[(u64)(steps & 1) * beams.rows() + row] = followed;
  }
  __syncthreads();
  u32 *mask = args.masks + (u64)row * grammar.mask_stride;
  if (!grammar.store.holds(followed) || !grammar.write_mask(followed, mask, grammar.mask_stride)) {
    if (threadIdx.x == 0) {
      beams.nodes[row] = {};
      beams.report(row, OVER_LIMIT);
    }
    return;
  }
  __syncthreads();
  u64 allowed = 0;
  BLOCK_FOR(word, grammar.mask_stride)
    allowed += __popc(mask[word]);
  allowed = block_sum(partials, allowed);
  if (threadIdx.x == 0)
    beams.nodes[row] = {0, (u32)allowed, row + 1, grammar.is_match(followed)};
}
