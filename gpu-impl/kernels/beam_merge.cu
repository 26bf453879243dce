// After the scan: each beam's log-sum-exp, and a few of its good candidates, from which beam_pick finds a
// cut.
#include "beam_row.cuh"
#include "block.cuh"

// Each tile of a beam that gathers, where the scan has skipped it. A sum is kept in two halves, since only
// 32-bit atomics on shared memory are single instructions.
struct GatheredTiles {
  u32 best[MAX_TILES], low[MAX_TILES], high[MAX_TILES];
};

// Calls visit(token, input to the softmax) for this thread's share of all that a beam allows.
template <class Visit> DEVICE void for_inputs(const Beam &beam, Visit visit) {
  const Beams &beams = beam.beams;
  for (u32 first = threadIdx.x; first < beam.node.edges; first += OCTET * blockDim.x) {
    u32 tokens[OCTET];
    float values[OCTET];
    beam.gather(first, tokens, values);
    beams.rules.adjust_ordinary(values);
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++)
      if (values[turn] > MASKED)
        visit(tokens[turn], values[turn]);
  }
  const SpecialTable table = beams.specials_of(beam.row);
  BLOCK_FOR(slot, table.size) {
    const Special special = table.slots[slot];
    if (!beam.allows(special))
      continue;
    const float logit = beams.logits.load(beam.row, special.token);
    if (logit < INFINITE)
      visit(special.token, beams.rules.adjust_special(logit, special, table));
    else
      beams.report(beam.row, BAD_LOGIT);
  }
}

// Gives thread t the summary of tile t. The arithmetic is defined by tile, however few tokens there are.
DEVICE TileSummary summarise_gathered(const Beam &beam, GatheredTiles &tiles) {
  const u32 mine = threadIdx.x;
  tiles.best[mine] = ordered_bits(MASKED);
  tiles.low[mine] = tiles.high[mine] = 0;
  __syncthreads();
  for_inputs(beam,
             [&](u32 token, float value) { atomicMax(&tiles.best[token / TILE], ordered_bits(value)); });
  __syncthreads();
  for_inputs(beam, [&](u32 token, float value) {
    const u32 weight = tile_weight(value, from_ordered_bits(tiles.best[token / TILE]));
    atomicAdd(&tiles.low[token / TILE], weight & 0xffff);
    atomicAdd(&tiles.high[token / TILE], weight >> 16);
  });
  __syncthreads();
  return {((u64)tiles.high[mine] << 16) + tiles.low[mine], from_ordered_bits(tiles.best[mine]), MASKED};
}

// The best ordinary token among this thread's share of a beam's edges.
DEVICE void find_best_edge(const Beam &beam, float &best, u32 &best_token) {
  best = MASKED;
  for (u32 first = threadIdx.x; first < beam.node.edges; first += OCTET * blockDim.x) {
    u32 tokens[OCTET];
    float logits[OCTET];
    beam.gather(first, tokens, logits);
    bool sound = true;
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++) {
      sound &= logits[turn] < INFINITE;
      best_token = logits[turn] > best ? tokens[turn] : best_token;
      best = fmaxf(best, logits[turn]);
    }
    if (!sound)
      beam.beams.report(beam.row, BAD_LOGIT);
  }
}

// Writes `row_summaries` and `leads`. Grid: a block a row, with a thread for each tile at least.
KERNEL(beam_merge, MAX_TILES, Beams) {
  __shared__ GatheredTiles gathered;
  __shared__ Partials partials;
  __shared__ u64 leads[MAX_TILES];
  const Beam beam(args, blockIdx.x);
  const u32 live = args.live[beam.prompt];
  if (beam.slot == 0 && threadIdx.x == 0) {
    args.searches[beam.prompt].step = live ? beam.steps + 1 : 0;
    args.searches[beam.prompt].candidates = 0;
  }
  if (beam.slot >= live)
    return;
  if (threadIdx.x == 0 && args.dead_end_is_fault && args.constraint.exists() &&
      !args.constraint.allowed_count(beam.node))
    args.report(beam.row, DEAD_END);

  TileSummary tile = {0, MASKED, MASKED};
  if (args.masks_before_softmax && beam.gathers())
    tile = summarise_gathered(beam, gathered);
  else if (threadIdx.x < args.tiles)
    tile = args.tile_summaries[(u64)beam.row * args.tiles + threadIdx.x];
  // A tile is keyed as if its last token were its best, so that it holds a candidate at or above its key.
  u32 token = threadIdx.x * TILE + TILE - 1;
  if (beam.gathers())
    find_best_edge(beam, tile.best_ordinary, token);

  const float best = from_ordered_bits(block_max(partials, ordered_bits(tile.best)));
  const u64 total = block_sum(partials, rescale_tile(tile.weight, tile.best, best));
  RowSummary summary = {best, total ? (float)ln_total(total) : 0.0f, true};
  const u64 lead = beam.ordinary_key(summary, tile.best_ordinary, token);
  if (args.constraint_wins) {
    const SpecialTable table = args.specials_of(beam.row);
    bool found = lead;
    BLOCK_FOR(slot, table.size)
      found |= beam.special_key(summary, table.slots[slot]) != 0;
    summary.has_candidate = block_any(partials, found);
  }
  if (threadIdx.x == 0)
    args.row_summaries[beam.row] = summary;

  // Groups interleave, so that even in a flat row their leads are its first tiles.
  const u32 groups = args.leads_per_row(live);
  leads[threadIdx.x] = lead;
  __syncthreads();
  if (threadIdx.x >= groups)
    return;
  u64 of_group = 0;
  for (u32 thread = threadIdx.x; thread < blockDim.x; thread += groups)
    of_group = max(of_group, leads[thread]);
  args.leads[(u64)beam.prompt * args.lead_slots + beam.slot * groups + threadIdx.x] = of_group;
}
