// The histories of a beam search: starting them, and spelling out results.
#include "beam.cuh"

// Starts every search from one empty beam. Grid: a block a row.
KERNEL(beam_reset, 256, Beams) {
  const u32 row = blockIdx.x, prompt = row / args.width;
  const bool is_first = row % args.width == 0;
  // A position is cached by the row that generates it, and steps reorder only earlier positions.
  BLOCK_FOR(position, args.max_steps) {
    args.histories[(u64)row * args.max_steps + position] = 0;
    args.indirection[(u64)row * args.max_steps + position] = row;
  }
  if (threadIdx.x)
    return;
  args.tokens[row] = 0;
  args.parents[row] = row;
  args.sums[row] = is_first ? 0.0f : MASKED;
  if (args.constraint.exists())
    args.nodes[row] = args.constraint.node(0);
  if (is_first) {
    args.steps[prompt] = 0;
    args.live[prompt] = 1;
    args.searches[prompt] = {};
  }
}

struct Spell {
  Beams beams;
  u32 *sequences; // [prompts][returned][max_steps], out
};

// Writes the tokens of the best finished sequences. Grid: a block a prompt.
KERNEL(beam_spell, MAX_WIDTH, Spell) {
  const Beams &beams = args.beams;
  const u32 prompt = blockIdx.x, first_row = prompt * beams.width;
  BLOCK_FOR(rank, min(beams.returned, beams.searches[prompt].pool_size)) {
    const Finished finished = beams.pool[first_row + rank];
    u32 *tokens = args.sequences + ((u64)prompt * beams.returned + rank) * beams.max_steps;
    Link link = finished.last;
    for (u32 position = finished.length - 1; position; position--) {
      tokens[position] = link.token();
      link = beams.lattice[(u64)(position - 1) * beams.rows() + first_row + link.parent()];
    }
    tokens[0] = link.token();
  }
}
