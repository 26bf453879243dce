// The only full read of the logits in a beam step. Log-probabilities are never written.
//
// Each kernel writes `tile_summaries`. Grid: a warp a tile, with a row's blocks along y.
// scripts/build-ptx --count counts their instructions, of which bf16 has few to spare.
#include "beam_row.cuh"

// A lane's largest logit. It reports a NaN or +inf.
template <Dtype DTYPE>
DEVICE float checked_maximum(const Beams &beams, u32 row, const TileShare<DTYPE> &share) {
  float best = MASKED;
  bool has_nan = false;
#pragma unroll
  for (u32 slot = 0; slot < PER_LANE; slot += 2) {
    const float first = share.values[slot], second = share.values[slot + 1];
    has_nan = or_either_is_nan(has_nan, first, second);
    best = fmaxf(fmaxf(best, first), second);
  }
  if (has_nan || best == INFINITE)
    beams.report(row, BAD_LOGIT);
  return best;
}

template <Dtype DTYPE> DEVICE u64 lane_weight(const TileShare<DTYPE> &share, float best) {
  u64 weight = 0;
#pragma unroll
  for (u32 first = 0; first < PER_LANE; first += 3) {
    u32 three = 0; // They still fit 32 bits.
#pragma unroll
    for (u32 slot = first; slot < first + 3 && slot < PER_LANE; slot++)
      three += tile_weight(share.values[slot], best);
    weight += three;
  }
  return weight;
}

// Word `word` of a tile's mask of ordinary tokens, for a beam that does not gather.
struct OrdinaryWords {
  const u32 *by_rules, *by_constraint;
  u32 tile;
  METHOD u32 operator()(u32 word) const {
    return by_rules[tile * 32 + word] & (by_constraint ? by_constraint[tile * 32 + word] : ~0u);
  }
};

template <Dtype DTYPE> DEVICE TileSummary summarise_unmasked(const Beams &beams, u32 row, u32 tile) {
  TileShare<DTYPE> share;
  share.load(beams.logits, row, tile);
  const Node node = beams.node_of(row);
  const OrdinaryWords words = {beams.ordinary_of(row), beams.constraint.ready_mask(node), tile};
  const bool is_mixed = words(lane_index()) != ~0u && !beams.gathers(node);

  const float best = warp_max(checked_maximum(beams, row, share));
  float best_ordinary = best;
  if (__any_sync(ALL_LANES, is_mixed)) {
    const u32 ordinary = TileShare<DTYPE>::mask_bits(words);
    best_ordinary = MASKED;
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot++)
      if (ordinary & 1u << slot)
        best_ordinary = fmaxf(best_ordinary, share.values[slot]);
    best_ordinary = warp_max(best_ordinary);
  }
  return {warp_sum(lane_weight(share, best)), best, best_ordinary};
}

// Calls visit(logit, special) for each allowed special token in this lane's word of a tile.
template <class Visit> DEVICE void for_specials(const Beams &beams, u32 row, u32 tile, Visit visit) {
  const u32 word = tile * 32 + lane_index();
  // A permitted token that the rules took from the ordinary ones is special, or else banned.
  for (u32 left = beams.rules.permitted[word] & ~beams.ordinary_of(row)[word]; left; left &= left - 1) {
    const Special special = beams.specials_of(row).find(word * 32 + __ffs(left) - 1);
    if (Beam(beams, row).allows(special))
      visit(beams.logits.load(row, special.token), special);
  }
}

// Where masks come before the softmax, so do all adjustments, and special tokens change the sum.
template <Dtype DTYPE> DEVICE TileSummary summarise_masked(const Beams &beams, u32 row, u32 tile) {
  const OrdinaryWords words = {beams.ordinary_of(row), beams.constraint.ready_mask(beams.node_of(row)), tile};
  float best = MASKED;
  for_specials(beams, row, tile, [&](float logit, Special special) {
    if (!(logit < INFINITE))
      beams.report(row, BAD_LOGIT);
    best = fmaxf(best, beams.rules.adjust_special(logit, special, beams.specials_of(row)));
  });

  float best_ordinary = MASKED;
  u64 weight = 0;
  if (__any_sync(ALL_LANES, words(lane_index()))) {
    const u32 ordinary = TileShare<DTYPE>::mask_bits(words);
    TileShare<DTYPE> share;
    share.load(beams.logits, row, tile);
#pragma unroll
    for (u32 slot = 0; slot < PER_LANE; slot++)
      share.values[slot] = ordinary & 1u << slot ? share.values[slot] : MASKED;
    best_ordinary = warp_max(checked_maximum(beams, row, share));
    float adjusted[] = {best_ordinary};
    beams.rules.adjust_ordinary(adjusted);
    best = warp_max(fmaxf(best, adjusted[0]));
    beams.rules.adjust_ordinary(share.values);
    weight = lane_weight(share, best);
  } else if (__any_sync(ALL_LANES, best > MASKED)) {
    best = warp_max(best);
  } else {
    return {0, MASKED, MASKED};
  }
  for_specials(beams, row, tile, [&](float logit, Special special) {
    weight += tile_weight(beams.rules.adjust_special(logit, special, beams.specials_of(row)), best);
  });
  return {warp_sum(weight), best, best_ordinary};
}

template <Dtype DTYPE, bool MASKS_FIRST> DEVICE void scan(const Beams &beams) {
  const u32 row = blockIdx.x, tile = blockIdx.y * (blockDim.x / WARP) + warp_index();
  if (tile >= beams.tiles || !beams.is_live(row) || (MASKS_FIRST && beams.gathers(beams.node_of(row))))
    return;
  const TileSummary summary =
      MASKS_FIRST ? summarise_masked<DTYPE>(beams, row, tile) : summarise_unmasked<DTYPE>(beams, row, tile);
  if (lane_index() == 0)
    beams.tile_summaries[(u64)row * beams.tiles + tile] = summary;
}

KERNEL(beam_scan_f32, 128, Beams) { scan<F32, false>(args); }
KERNEL(beam_scan_f16, 128, Beams) { scan<F16, false>(args); }
KERNEL(beam_scan_bf16, 128, Beams) { scan<BF16, false>(args); }
KERNEL(beam_scan_masked_f32, 128, Beams) { scan<F32, true>(args); }
KERNEL(beam_scan_masked_f16, 128, Beams) { scan<F16, true>(args); }
KERNEL(beam_scan_masked_bf16, 128, Beams) { scan<BF16, true>(args); }
