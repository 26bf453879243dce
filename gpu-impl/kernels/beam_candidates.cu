// The middle of a beam step: from the logits to a short list that holds every candidate that can matter.
// The logits are read once in full, and log-probabilities are never written.
#include "beam.cuh"

// Calls `visit` with the adjusted logit of each special token in this lane's word of a tile.
template <class Visit>
DEVICE void for_specials(const Beams &beams, u32 row, u32 tile, u32 word, Visit visit) {
  for (; word; word &= word - 1) {
    const u32 token = tile * TILE + lane_index() * 32 + __ffs(word) - 1;
    visit(beams.rules.adjust_special(beams.logits.load(row, token),
                                     {token, beams.specials_of(row).traits(token)}));
  }
}

template <Dtype DTYPE> DEVICE TileSummary summarise_tile(const Beams &beams, u32 row, u32 tile) {
  const bool masks_first = beams.masks_before_softmax;
  const u32 ordinary = TileShare<DTYPE>::mask_bits(beams.ordinary_of(row) + tile * 32);
  // Special tokens change the softmax only if they are adjusted before it.
  const u32 special = masks_first ? beams.special_of(row)[tile * 32 + lane_index()] : 0;
  if (masks_first && !__any_sync(ALL_LANES, ordinary | special))
    return {0, MASKED, MASKED};

  TileShare<DTYPE> share;
  share.load(beams.logits, row, tile);
  float best = MASKED, best_ordinary = MASKED;
  bool sound = true;
#pragma unroll
  for (float value : share.values) {
    sound &= value < INFINITE;
    best = fmaxf(best, value);
  }
  if (!sound)
    atomicMax(&beams.searches[row / beams.width].fault, BAD_LOGIT);
  if (ordinary == ~0u) {
    best_ordinary = best;
  } else if (ordinary) {
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot++)
      best_ordinary = fmaxf(best_ordinary, ordinary >> slot & 1 ? share.values[slot] : MASKED);
  }

  if (masks_first) {
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot++)
      share.values[slot] = ordinary >> slot & 1 ? share.values[slot] : MASKED;
    for (u32 index = 0; index < beams.rules.adjustment_count; index++) {
      const Adjustment adjustment = beams.rules.adjustments[index];
      if (adjustment.kind != TEMPERATURE)
        continue;
#pragma unroll
      for (float &value : share.values)
        value = with_temperature(value, adjustment.amount);
    }
    best = beams.rules.adjust_ordinary(best_ordinary);
    for_specials(beams, row, tile, special, [&](float value) { best = fmaxf(best, value); });
  }

  best = warp_max(best);
  u64 weight = 0;
#pragma unroll
  for (u32 slot = 0; slot < PER_LANE; slot += 2) // Two weights still fit 32 bits.
    weight += tile_weight(share.values[slot], best) + tile_weight(share.values[slot + 1], best);
  for_specials(beams, row, tile, special, [&](float value) { weight += tile_weight(value, best); });
  return {warp_sum(weight), best, warp_max(best_ordinary)};
}

template <Dtype DTYPE> DEVICE void scan(const Beams &beams) {
  const u32 index = warp_index_in_grid(), row = index / beams.tiles;
  if (row >= beams.rows() || !beams.is_live(row))
    return;
  const TileSummary summary = summarise_tile<DTYPE>(beams, row, index % beams.tiles);
  if (lane_index() == 0)
    beams.tile_summaries[index] = summary;
}

// Writes `tile_summaries`. Grid: a warp a tile.
KERNEL(beam_scan_f32, 128, Beams) { scan<F32>(args); }
KERNEL(beam_scan_f16, 128, Beams) { scan<F16>(args); }
KERNEL(beam_scan_bf16, 128, Beams) { scan<BF16>(args); }

// A candidate's sum. In an all -inf row it is NaN, and so no candidate.
template <class Adjust>
DEVICE float extend(const Beams &beams, u32 row, RowSummary summary, float logit, Adjust adjust) {
  if (beams.masks_before_softmax)
    return beams.sums[row] + ((adjust(logit) - summary.best) - summary.ln_sum);
  return beams.sums[row] + adjust((logit - summary.best) - summary.ln_sum);
}

DEVICE float extend_ordinary(const Beams &beams, u32 row, RowSummary summary, float logit) {
  return extend(beams, row, summary, logit, [&](float value) { return beams.rules.adjust_ordinary(value); });
}

// Writes `row_summaries` and `tile_keys`. Grid: a warp a row.
KERNEL(beam_merge, 128, Beams) {
  const u32 row = warp_index_in_grid();
  if (row >= args.rows() || !args.is_live(row) || !args.goes_on(row / args.width))
    return;
  const TileSummary *tiles = args.tile_summaries + (u64)row * args.tiles;
  float best = MASKED;
  for (u32 tile = lane_index(); tile < args.tiles; tile += WARP)
    best = fmaxf(best, tiles[tile].best);
  best = warp_max(best);
  u64 total = 0;
  for (u32 tile = lane_index(); tile < args.tiles; tile += WARP)
    total += rescale_tile(tiles[tile].weight, tiles[tile].best, best);
  total = warp_sum(total);

  const RowSummary summary = {best, total ? (float)ln_total(total) : 0.0f};
  if (lane_index() == 0)
    args.row_summaries[row] = summary;
  // Keyed as if its last token were its best: tiles then rank as their best candidates do, rounding and
  // ties included, and each holds a candidate at or above its key.
  for (u32 tile = lane_index(); tile < args.tiles; tile += WARP) {
    const float sum = extend_ordinary(args, row, summary, tiles[tile].best_ordinary);
    args.tile_keys[(u64)row * args.tiles + tile] =
        candidate_key(sum, row % args.width, tile * TILE + TILE - 1, GOES_ON);
  }
}

// Chooses the best `depth` tiles, which hold the best `depth` ordinary candidates. Grid: a block a prompt.
KERNEL(beam_choose_tiles, 1024, Beams) {
  __shared__ SelectScratch scratch;
  __shared__ u64 worst;
  const u32 prompt = blockIdx.x;
  if (!args.goes_on(prompt))
    return;
  if (threadIdx.x == 0)
    worst = ~0ull;
  const u64 *keys = args.tile_keys + (u64)prompt * args.width * args.tiles;
  const auto key_at = [keys](u32 index) { return keys[index]; };
  u64 *chosen = args.chosen_tiles + (u64)prompt * args.max_chosen;
  const u32 tiles = args.live[prompt] * args.tiles;
  const u32 count =
      block_gather(scratch, tiles, block_cut(scratch, tiles, args.depth, key_at), key_at, chosen);
  BLOCK_FOR(index, count)
    atomicMin(&worst, chosen[index]);
  __syncthreads();
  if (threadIdx.x == 0) {
    Search &search = args.searches[prompt];
    search.tile_cut = count == args.depth ? worst : LOWEST_KEY;
    search.chosen_tiles = count;
    search.candidates = 0;
  }
}

// Lists `candidates`. Grid: for each prompt, max(max_chosen, width) blocks; block i takes the i-th chosen
// tile, and the special tokens of the i-th beam.
KERNEL(beam_rescan, 256, Beams) {
  const u32 blocks = max(args.max_chosen, args.width), prompt = blockIdx.x / blocks,
            index = blockIdx.x % blocks;
  if (!args.goes_on(prompt))
    return;
  const u64 cut = args.searches[prompt].tile_cut;

  if (index < args.searches[prompt].chosen_tiles) {
    const Link tile = link_of(args.chosen_tiles[(u64)prompt * args.max_chosen + index]);
    const u32 row = prompt * args.width + tile.parent(), first = tile.token() / TILE * TILE;
    const RowSummary summary = args.row_summaries[row];
    const Finish finish = args.finish(prompt, 0);
    const u32 *ordinary = args.ordinary_of(row);
    BLOCK_FOR(offset, min(TILE, args.logits.vocab - first)) {
      const u32 token = first + offset;
      if (!bit_is_set(ordinary, token))
        continue;
      const float sum = extend_ordinary(args, row, summary, args.logits.load(row, token));
      const u64 key = candidate_key(sum, tile.parent(), token, finish);
      if (key >= cut)
        args.add_candidate(prompt, key);
    }
  }

  if (index < args.live[prompt]) {
    const u32 row = prompt * args.width + index;
    const SpecialTable table = args.specials_of(row);
    BLOCK_FOR(slot, table.size) {
      const Special special = table.slots[slot];
      if (special.token == NO_TOKEN || !bit_is_set(args.special_of(row), special.token))
        continue;
      const auto adjust = [&](float value) { return args.rules.adjust_special(value, special); };
      const float sum =
          extend(args, row, args.row_summaries[row], args.logits.load(row, special.token), adjust);
      const u64 key = candidate_key(sum, index, special.token, args.finish(prompt, special.traits));
      // Under some profiles an ending token finishes however low it ranks.
      if (key >= (special.traits & (IS_EOS | STOPS) ? LOWEST_KEY : cut))
        args.add_candidate(prompt, key);
    }
  }
}
