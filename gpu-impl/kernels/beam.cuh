// The state of a batch of beam searches, which every beam kernel takes. Row r is slot r % width of prompt
// r / width, and a prompt's live beams fill its first slots, best first.
#pragma once
#include "arithmetic.cuh"
#include "beam_rules.cuh"
#include "constraint.cuh"
#include "logits.cuh"
#include "select.cuh"

constexpr u32 MAX_WIDTH = 1024, TOKEN_BITS = 20, MAX_TILES = (1 << TOKEN_BITS) / TILE;

enum Finish : u32 { GOES_ON, FINISH_EOS, FINISH_STOP, FINISH_LENGTH };
enum Fault : u32 { NO_FAULT, DEAD_END, BAD_LOGIT, OVER_LIMIT };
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
// | sum 32 | ~parent 10 | ~token 20 | finish 2 |. One whose sum is not finite is 0.
DEVICE u64 candidate_key(float sum, u32 parent, u32 token, Finish finish) {
  return is_finite(sum) ? (u64)ordered_bits(sum) << 32 | ~(parent << TOKEN_BITS | token) << 2 | finish : 0;
}
DEVICE float sum_of(u64 key) { return from_ordered_bits(key >> 32); }
DEVICE Link link_of(u64 key) { return {~(u32)key >> 2}; }
DEVICE Finish finish_of(u64 key) { return (Finish)(key & 3); }

struct alignas(16) TileSummary {
  u64 weight;          // the sum of its weights, relative to `best`
  float best;          // the largest input to the softmax
  float best_ordinary; // the largest logit of an ordinary token
};

struct RowSummary {
  float best, ln_sum;
  u32 has_candidate; // found out only where the constraint wins a conflict
};

// Its tokens are found by following `last` back through the lattice.
struct Finished {
  float score, sum;
  u32 length;
  Link last;
  Finish finish;
};

struct Search {
  u32 step; // the one under way, or 0 if there is none; unlike `steps`, it stands still during beam_advance
  u32 candidates, pool_size, leader_has_ended, fault;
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
  Node *nodes;                  // [rows], if there is a constraint
  Link *lattice;                // [max_steps][rows]: the live beams after each step
  Finished *pool;               // [rows], best first
  Search *searches;             // [prompts]

  // A rule row serves one beam, or every beam of every step if no rule reads a history.
  u32 *ordinary;     // [rule rows][tiles][32]: the tokens that are ordinary if the constraint allows them
  Special *specials; // [rule rows][1 + windows][special_slots]

  // Scratch for one step.
  TileSummary *tile_summaries; // [rows][tiles]
  RowSummary *row_summaries;   // [rows]
  u64 *leads;                  // [prompts][lead_slots], shared evenly among the live beams
  u64 *long_lists;             // [rows][2 × depth], or null if beam_pick's shared memory has that room
  u64 *candidates;             // [prompts][max_candidates]

  u32 width, tiles, max_steps, min_steps, returned;
  u32 rules_read_history, special_slots, lead_slots, max_leads_per_row, max_candidates;
  u32 reorder_span; // the positions of every history that a block moves at a time: a power of two, to 32
  u32 considered;   // how many candidates a step looks at
  u32 depth;        // how many ordinary candidates can matter
  StopTest stop_test;
  u32 masks_before_softmax, all_finishers, length_with_prompt, live_beams_at_cap, dead_end_is_fault,
      constraint_wins;

  METHOD u32 rows() const { return prompts.count * width; }
  METHOD bool is_live(u32 row) const { return sums[row] > MASKED; }
  METHOD void report(u32 row, Fault fault) const { atomicMax(&searches[row / width].fault, fault); }

  METHOD Node node_of(u32 row) const { return constraint.exists() ? nodes[row] : Node{}; }
  METHOD bool gathers(Node node) const { return constraint.exists() && !node.ready; }

  METHOD u64 rule_row(u32 row) const { return rules_read_history ? row : 0; }
  METHOD u32 *ordinary_of(u32 row) const { return ordinary + rule_row(row) * tiles * 32; }
  METHOD SpecialTable specials_of(u32 row) const {
    return {specials + rule_row(row) * (1 + rules.window_count) * special_slots, special_slots};
  }

  METHOD u32 leads_per_row(u32 live_beams) const { return min(lead_slots / live_beams, max_leads_per_row); }
  METHOD u64 *candidates_of(u32 prompt) const { return candidates + (u64)prompt * max_candidates; }
  METHOD void add_candidate(u32 prompt, u64 key) const {
    candidates_of(prompt)[atomicAdd(&searches[prompt].candidates, 1u)] = key;
  }
};
