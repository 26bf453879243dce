// A constraint, as a deterministic automaton over tokens in compressed sparse rows.
#pragma once
#include "prelude.cuh"

// What a sequence's state becomes after an allowed EOS, and after a token that is not allowed.
constexpr u32 STATE_ENDED = 0xfffffffeu, STATE_REJECTED = 0xffffffffu;
constexpr u32 MAX_WORDS = (1 << 18) / 32;

struct Constraint {
  const u32 *first_edge; // [states + 1]
  const u32 *tokens;     // [edges], ascending within a state; never an EOS id
  const u32 *targets;    // [edges]
  const u32 *traits;     // [states]: bit 0 if accepting; above it, 1 + the state's row of `masks`, or 0
  const u32 *masks;      // [][words]: ready masks, without EOS, of the states with many edges
  const u32 *eos;        // [eos_count], ascending
  u32 states, eos_count, vocab, words;

  // With no states there is no constraint, and every token leads from state 0 to state 0.
  METHOD bool exists() const { return states; }
  METHOD bool is_live(u32 state) const { return state < max(states, 1u); }
  METHOD bool accepts(u32 state) const { return traits[state] & 1; }
  METHOD u32 allowed_count(u32 state) const {
    return first_edge[state + 1] - first_edge[state] + (accepts(state) ? eos_count : 0);
  }

  METHOD bool is_eos(u32 token) const {
    const u32 found = lower_bound(eos, 0, eos_count, token);
    return found < eos_count && eos[found] == token;
  }

  // The state after `token`. Any state and any token are safe.
  METHOD u32 follow(u32 state, i64 token) const {
    if (!is_live(state) || token < 0 || token >= vocab)
      return STATE_REJECTED;
    if (!exists())
      return 0;
    const u32 end = first_edge[state + 1], edge = lower_bound(tokens, first_edge[state], end, (u32)token);
    if (edge < end && tokens[edge] == token)
      return targets[edge];
    return is_eos(token) && accepts(state) ? STATE_ENDED : STATE_REJECTED;
  }

  // The whole block writes a live state's mask to mask[0 .. words). It needs a barrier before it is read.
  METHOD void write_mask(u32 state, u32 *mask) const {
    const u32 ready = traits[state] >> 1;
    BLOCK_FOR(word, words)
      mask[word] = ready ? masks[(u64)(ready - 1) * words + word] : 0;
    __syncthreads();
    if (!ready)
      mark(tokens + first_edge[state], first_edge[state + 1] - first_edge[state], mask);
    if (accepts(state))
      mark(eos, eos_count, mask);
  }

  static METHOD void mark(const u32 *tokens, u32 count, u32 *mask) {
    BLOCK_FOR(index, count)
      atomicOr(&mask[tokens[index] / 32], 1u << tokens[index] % 32);
  }
};
