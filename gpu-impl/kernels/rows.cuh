// What the kernels of a sampler share.
#pragma once
#include "draw.cuh"

struct Rows {
  Pipeline pipeline;
  Logits logits; // [rows][vocab]
  Histories histories;
  u32 *faults;         // [rows], out
  const double *draws; // [rows][count], or null for the best token
  i64 *tokens;         // [rows][count], out of sampling
  u64 count;
  u32 *settled; // [rows]: whether a shortlist gave its tokens; null if none is tried

  METHOD RowInput input(u32 row) const { return {row, row, {histories[row], {nullptr, 0}}}; }
};

// The whole block shares its row's draws, and writes the row's tokens and fault.
template <class TokenAt>
DEVICE void write_tokens(const Rows &args, Partials &partials, const Shares &shares, Best best,
                         TokenAt token_at) {
  if (args.draws && !best.fault)
    shares.sum(partials, [](u32, u32) { return false; });
  bool bad_draw = false;
  BLOCK_FOR(repeat, args.count) {
    const u64 slot = blockIdx.x * args.count + repeat;
    const double draw = args.draws ? args.draws[slot] : 0;
    bad_draw |= !is_draw(draw);
    args.tokens[slot] =
        best.fault || !is_draw(draw) ? NONE : token_at(args.draws ? shares.pick(draw) : best.token);
  }
  bad_draw = block_any(partials, bad_draw);
  if (threadIdx.x == 0)
    args.faults[blockIdx.x] = best.fault ? best.fault : bad_draw ? BAD_DRAW : ROW_SOUND;
}
