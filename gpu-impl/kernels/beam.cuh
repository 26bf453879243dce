// The state of a batch of beam searches, which every beam kernel takes. Row r is slot r % width of prompt
// r / width, and a prompt's live beams fill its first slots, best first.
#pragma once
#include "arithmetic.cuh"
#include "beam_rules.cuh"
#include "constraint.cuh"
#include "logits.cuh"
#include "select.cuh"

constexpr u32 MAX_WIDTH = 1024, TOKEN_BITS = 18;

enum Finish : u32 { GOES_ON, FINISH_EOS, FINISH_STOP, FINISH_LENGTH };
enum Fault : u32 { NO_FAULT, DEAD_END, BAD_LOGIT };
enum StopTest : u32 {
  NEVER,
  POOL_IS_FULL,
  BEST_LIVE_NOW,
  BEST_LIVE_AT_CAP,
  BEST_CANDIDATE,
  LEADER_HAS_ENDED
};

// A parent's slot and the token that follows it.
struct Link {
  u32 bits;
  METHOD u32 parent() const { return bits >> TOKEN_BITS; }
  METHOD u32 token() const { return bits & ((1 << TOKEN_BITS) - 1); }
};

// A candidate is one key, which orders by sum, then by lower parent, then by lower token:
// | sum 32 | ~parent 10 | ~token 18 | finish 4 |. One whose sum is not finite is 0.
DEVICE u64 candidate_key(float sum, u32 parent, u32 token, Finish finish) {
  return is_finite(sum) ? (u64)ordered_bits(sum) << 32 | ~(parent << TOKEN_BITS | token) << 4 | finish : 0;
}
DEVICE float sum_of(u64 key) { return from_ordered_bits(key >> 32); }
DEVICE Link link_of(u64 key) { return {~(u32)key >> 4}; }
DEVICE Finish finish_of(u64 key) { return (Finish)(key & 15); }

struct TileSummary {
  u64 weight;          // the sum of its weights, relative to `best`
  float best;          // the largest input to the softmax
  float best_ordinary; // the largest logit of an ordinary token
};

struct RowSummary {
  float best, ln_sum;
};

// Its tokens are found by following `last` back through the lattice.
struct Finished {
  float score, sum;
  u32 length;
  Link last;
  Finish finish;
};

struct Search {
  u64 tile_cut; // no candidate below it can be a live beam
  u32 chosen_tiles, candidates, pool_size, leader_has_ended, fault;
};

struct Beams {
  Logits logits; // [rows][vocab]
  Rules rules;
  Constraint constraint;
  Sequences prompts;
  const double *divisors; // [longest length + 1]: length^α

  u32 *steps, *live;            // [prompts]; no beam is live once a search has ended
  u32 *tokens, *parents;        // [rows]
  u32 *histories, *indirection; // [rows][max_steps]
  float *sums;                  // [rows]
  u32 *states;                  // [rows], in the constraint
  Link *lattice;                // [max_steps][rows]: the live beams after each step
  Finished *pool;               // [rows], best first
  Search *searches;             // [prompts]

  // Scratch for one step. A rule row serves one beam, or all of a prompt's if no rule reads a history.
  u32 *ordinary, *special;     // [rule rows][tiles][32]: the allowed tokens, split in two
  Special *specials;           // [rule rows][special_slots]
  TileSummary *tile_summaries; // [rows][tiles]
  RowSummary *row_summaries;   // [rows]
  u64 *tile_keys;              // [rows][tiles]
  u64 *chosen_tiles;           // [prompts][max_chosen]
  u64 *candidates;             // [prompts][max_candidates]

  u32 width, tiles, max_steps, min_steps, returned;
  u32 rule_rows_per_prompt, special_slots, max_chosen, max_candidates;
  u32 considered; // how many candidates a step looks at
  u32 depth;      // how many ordinary candidates can matter
  StopTest stop_test;
  u32 masks_before_softmax, all_finishers, length_with_prompt, live_beams_at_cap, dead_end_is_fault,
      constraint_wins;

  METHOD u32 rows() const { return prompts.count * width; }
  METHOD bool is_live(u32 row) const { return row % width < live[row / width]; }
  METHOD bool goes_on(u32 prompt) const { return live[prompt] && !searches[prompt].fault; }

  METHOD u64 rule_row(u32 row) const { return rule_rows_per_prompt == 1 ? row / width : row; }
  METHOD u32 *ordinary_of(u32 row) const { return ordinary + rule_row(row) * tiles * 32; }
  METHOD u32 *special_of(u32 row) const { return special + rule_row(row) * tiles * 32; }
  METHOD SpecialTable specials_of(u32 row) const {
    return {specials + rule_row(row) * special_slots, special_slots};
  }

  // Why a token with these traits would end its beam at the step under way.
  METHOD Finish finish(u32 prompt, u32 traits) const {
    const bool capped = steps[prompt] + 1 == max_steps && !live_beams_at_cap;
    return traits & IS_EOS ? FINISH_EOS : traits & STOPS ? FINISH_STOP : capped ? FINISH_LENGTH : GOES_ON;
  }

  METHOD void add_candidate(u32 prompt, u64 key) const {
    candidates[(u64)prompt * max_candidates + atomicAdd(&searches[prompt].candidates, 1u)] = key;
  }
};
