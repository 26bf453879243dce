// A constraint, as a deterministic automaton over tokens in compressed sparse rows.
#pragma once
#include "wide.cuh"

// What a sequence's state becomes after an allowed EOS, and after a token that is not allowed.
constexpr u32 STATE_ENDED = 0xfffffffeu, STATE_REJECTED = 0xffffffffu;
// What it becomes where a grammar passes a limit of stacks.cuh.
constexpr u32 STATE_OVER_LIMIT = 0xfffffffdu;
constexpr u32 NO_EDGE = 0xffffffffu;
// A block works on a mask of up to this many words in shared memory, and on a longer one in global memory.
constexpr u32 SHARED_WORDS = 8192;

// What the table says of one live state.
struct alignas(16) Node {
  u32 first_edge, edges;
  u32 ready; // 1 + its row of `masks`, or 0 if it has few edges
  u32 accepts;
};

struct Constraint {
  const u32 *first_edge; // [states + 1]
  const u32 *tokens;     // [edges], ascending within a state; never an EOS id
  const u32 *targets;    // [edges]
  const u32 *traits;     // [states]: a node's `ready`, over one bit for `accepts`
  const u32 *masks;      // [][mask_stride]: ready masks, without EOS, of the states with many edges
  const u32 *ranks;      // [][mask_stride]: the bits that are set before each word of a ready mask
  const u32 *eos;        // [eos_count], ascending
  u32 states, eos_count, vocab, words;
  // It stands in for a grammar: state r is row r of the step under way, and has a ready mask but no edges to
  // follow. A row that passed a limit has no mask, and so allows nothing.
  u64 is_by_row;

  METHOD u32 state_of(u64 row, u32 state) const { return is_by_row ? row : state; }
  METHOD bool is_over_limit(u64 row) const { return is_by_row && !traits[row]; }

  // With no states there is no constraint, and every token leads from state 0 to state 0.
  METHOD bool exists() const { return states; }
  METHOD bool is_live(u32 state) const { return state < max(states, 1u); }
  METHOD Node node(u32 state) const {
    return {first_edge[state], first_edge[state + 1] - first_edge[state], traits[state] >> 1,
            traits[state] & 1};
  }
  METHOD u32 allowed_count(Node node) const { return node.edges + (node.accepts ? eos_count : 0); }

  // A ready mask is padded to whole tiles.
  METHOD u32 mask_stride() const { return (words + 31) & ~31u; }
  METHOD const u32 *ready_mask(Node node) const {
    return node.ready ? masks + (u64)(node.ready - 1) * mask_stride() : nullptr;
  }

  METHOD bool is_eos(u32 token) const {
    const u32 found = lower_bound(eos, 0, eos_count, token);
    return found < eos_count && eos[found] == token;
  }

  // The edge of a token of the vocabulary, or NO_EDGE. Its cost is the loads that wait for each other: one
  // with a ready mask, and otherwise one for each factor of 8 in the edges.
  METHOD u32 edge_of(Node node, u32 token) const {
    if (node.ready) {
      const u64 word = (u64)(node.ready - 1) * mask_stride() + token / 32;
      const u32 bits = masks[word], edge = node.first_edge + ranks[word], bit = 1u << token % 32;
      return bits & bit ? edge + __popc(bits & (bit - 1)) : NO_EDGE;
    }
    constexpr u32 WAYS = 8;
    u32 first = node.first_edge, count = node.edges;
    while (count > 1) {
      const u32 part = divide_up(count, WAYS);
      u32 skipped = 0;
#pragma unroll
      for (u32 way = 1; way < WAYS; way++)
        skipped += (tokens[first + min(way * part, count - 1)] <= token) & (way * part < count) ? part : 0;
      first += skipped;
      count = min(count - skipped, part);
    }
    return count && tokens[first] == token ? first : NO_EDGE;
  }

  METHOD bool has_edge(Node node, u32 token) const {
    return node.ready ? bit_is_set(ready_mask(node), token) : edge_of(node, token) != NO_EDGE;
  }

  // The state after `token`. Any state and any token are safe.
  METHOD u32 follow(u32 state, i64 token) const {
    if (!is_live(state) || token < 0 || token >= vocab)
      return STATE_REJECTED;
    if (!exists() || is_by_row)
      return 0;
    const Node from = node(state);
    const u32 edge = edge_of(from, token);
    return edge != NO_EDGE ? targets[edge] : from.accepts && is_eos(token) ? STATE_ENDED : STATE_REJECTED;
  }

  // The whole block writes a live state's mask to mask[0 .. words). It needs a barrier before it is read.
  METHOD void write_mask(u32 state, u32 *mask) const {
    const Node from = node(state);
    write_words(mask, words, ready_mask(from));
    if (from.ready && !from.accepts)
      return;
    __syncthreads();
    mark(tokens + from.first_edge, from.ready ? 0 : from.edges, mask);
    mark(eos, from.accepts ? eos_count : 0, mask);
  }

  static METHOD void mark(const u32 *tokens, u32 count, u32 *mask) {
    BLOCK_FOR(index, count)
      atomicOr(&mask[tokens[index] / 32], 1u << tokens[index] % 32);
  }
};
