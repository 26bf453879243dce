// One live beam at the step under way: what it allows, and what its candidates score.
#pragma once
#include "beam.cuh"

struct Beam {
  const Beams &beams;
  u32 row, prompt, slot, steps;
  float sum;
  Node node;

  METHOD Beam(const Beams &beams, u32 row)
      : beams(beams), row(row), prompt(row / beams.width), slot(row % beams.width),
        steps(beams.steps[prompt]), sum(beams.sums[row]), node(beams.node_of(row)) {}

  // Whether its ordinary tokens are gathered from its node's edges, rather than found by tile.
  METHOD bool gathers() const { return beams.gathers(node); }

  // Whether the constraint alone allows a token.
  METHOD bool is_legal(Special special) const {
    if (!beams.constraint.exists())
      return true;
    return special.traits & IS_EOS ? node.accepts : beams.constraint.has_edge(node, special.token);
  }

  // It takes any slot of the table of special tokens.
  METHOD bool allows(Special special) const {
    const bool too_early = special.traits & IS_EOS && steps < beams.min_steps;
    return special.token != NO_TOKEN && !(special.traits & BANNED) && !too_early && is_legal(special);
  }

  // The tokens of edges first, first + blockDim.x and so on. Those that are not ordinary, or past the last
  // edge, get the logit -inf. All loads of one kind are issued before any is used.
  METHOD void gather(u32 first, u32 (&tokens)[OCTET], float (&logits)[OCTET]) const {
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++) {
      const u32 edge = first + turn * blockDim.x;
      tokens[turn] = edge < node.edges ? beams.constraint.tokens[node.first_edge + edge] : NO_TOKEN;
    }
    u32 ordinary = 0;
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++)
      ordinary |= (tokens[turn] != NO_TOKEN && bit_is_set(beams.ordinary_of(row), tokens[turn])) << turn;
    beams.logits.load_scattered(row, tokens, ordinary, logits);
  }

  // Turns ordinary tokens' logits into their candidates' sums. In an all -inf row those are NaN.
  template <u32 COUNT> METHOD void extend(RowSummary summary, float (&values)[COUNT]) const {
    if (beams.masks_before_softmax)
      beams.rules.adjust_ordinary(values);
#pragma unroll
    for (float &value : values)
      value = (value - summary.best) - summary.ln_sum;
    if (!beams.masks_before_softmax)
      beams.rules.adjust_ordinary(values);
#pragma unroll
    for (float &value : values)
      value = sum + value;
  }

  METHOD u64 key(float candidate_sum, u32 token, u32 traits) const {
    const bool capped = steps + 1 == beams.max_steps && !beams.live_beams_at_cap;
    const Finish finish = traits & IS_EOS  ? FINISH_EOS
                          : traits & STOPS ? FINISH_STOP
                          : capped         ? FINISH_LENGTH
                                           : GOES_ON;
    return candidate_key(candidate_sum, slot, token, finish);
  }

  METHOD u64 ordinary_key(RowSummary summary, float logit, u32 token) const {
    float values[] = {logit};
    extend(summary, values);
    return key(values[0], token, 0);
  }

  // 0 unless the beam allows it.
  METHOD u64 special_key(RowSummary summary, Special special) const {
    if (!allows(special))
      return 0;
    const float logit = beams.logits.load(row, special.token);
    const bool first = beams.masks_before_softmax;
    const float adjusted = beams.rules.adjust_special(first ? logit : (logit - summary.best) - summary.ln_sum,
                                                      special, beams.specials_of(row));
    return key(sum + (first ? (adjusted - summary.best) - summary.ln_sum : adjusted), special.token,
               special.traits);
  }
};
