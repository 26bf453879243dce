// A grammar in the flat form of logitmus-pushdown, whose `flat::Stacks` is the same algorithm in plain code.
// A sequence's state is the number of a set of stacks. What popping leads to is found on the way.
#pragma once
#include "block.cuh"
#include "constraint.cuh"
#include "sequences.cuh"
#include "stacks.cuh"

struct alignas(16) GrammarState {
  u32 settled; // its row of `masks`
  u32 open;    // its list of `open`
  u32 returns, reads;
};

struct alignas(8) Move {
  u32 pushed, top;
};

struct Grammar {
  StackStore store;
  const GrammarState *states;
  const u32 *cells;       // [states][columns]: a list of `moves`
  const u32 *first_moves; // [lists + 1]
  const Move *moves;
  Sequences pushes, open;
  Texts spellings;  // each token's bytes, as their columns
  const u32 *named; // [named_count], ascending
  const u32 *masks; // [][mask_stride]
  u32 columns, mask_stride, named_count;
  u32 token_columns; // the first for reading a token whole, or 0 if none does

  METHOD bool exists() const { return store.states; }

  // Visits the set's stacks and all that popping them leads to, while visit(stack, its top) is true.
  // Returns whether one was popped empty.
  template <class Visit> METHOD bool for_tops(Stacks set, Visit visit) const {
    bool is_match = false;
    for (; !set.is_empty(); set = store.without_first(set))
      for (Stack stack = set.first; stack.bits; stack = store.popped(stack)) {
        const GrammarState top = states[stack.top()];
        if (!visit(stack, top))
          return false;
        if (!top.returns)
          break;
        is_match |= stack.depth() == 1;
      }
    return is_match;
  }

  METHOD bool is_match(u32 state) const {
    return for_tops(store.set(state), [](Stack, GrammarState) { return true; });
  }

  // The empty stack if that passes a limit.
  METHOD Stack moved(Stack stack, Move move, Quota &quota) const {
    if (move.pushed) {
      const Sequence pushed = pushes[move.pushed];
#pragma unroll 1
      for (u32 index = 0; index < pushed.length && stack.bits; index++)
        stack = store.pushed(stack.with_top(pushed[index]), move.top, quota);
    } else {
      stack = stack.with_top(move.top);
    }
    while (stack.depth() > 1 && !states[stack.top()].reads)
      stack = store.popped(stack);
    return stack;
  }

  METHOD void read(Stacks from, u32 column, NewStacks &next, Quota &quota) const {
    for_tops(from, [&](Stack stack, GrammarState) {
      const u32 list = cells[stack.top() * columns + column];
#pragma unroll 1
      for (u32 move = first_moves[list]; move < first_moves[list + 1] && !next.is_over_limit(); move++) {
        const Stack after = moved(stack, moves[move], quota);
        after.bits ? next.add(store, after, quota) : next.give_up();
      }
      return !next.is_over_limit();
    });
  }

  METHOD NewStacks spell(Stacks from, Text spelling, Quota &quota) const {
    NewStacks next;
#pragma unroll 1
    for (u32 index = 0; index < spelling.length && !from.is_empty() && !next.is_over_limit(); index++) {
      next = {};
      read(from, spelling.bytes[index], next, quota);
      from = next.set;
    }
    return next;
  }

  // The state after a token of the vocabulary that is no EOS id.
  METHOD u32 follow(u32 state, u32 token) const {
    const Stacks from = store.set(state);
    const Text spelling = spellings[token];
    Quota quota;
    NewStacks next = spell(from, spelling, quota);
    if (token_columns) {
      const u32 found = lower_bound(named, 0, named_count, token);
      const bool is_named = found < named_count && named[found] == token;
      read(from, token_columns + (is_named ? 2 + found : spelling.length != 0), next, quota);
    }
    if (!next.count)
      return STATE_REJECTED;
    const u32 number = next.is_over_limit() ? NO_NUMBER : store.number(next.set, quota);
    return number == NO_NUMBER ? STATE_OVER_LIMIT : number;
  }

  // The whole block writes a state's mask, without EOS, to mask[0 .. words): the tokens that its tops settle,
  // and the open ones that their stacks can read, a thread to each. If one of those passes a limit, it writes
  // zeros and returns false. The mask needs a barrier before it is read.
  METHOD bool write_mask(u32 state, u32 *mask, u32 words) const {
    __shared__ Partials partials;
    __shared__ u32 stored;
    if (threadIdx.x == 0)
      stored = 0;
    Quota quota = {&stored};
    u32 written = states[store.set(state).first.top()].settled;
    write_words(mask, words, masks + (u64)written * mask_stride);
    __syncthreads();
    bool is_over_limit = false;
    for_tops(store.set(state), [&](Stack stack, GrammarState top) {
      if (top.settled && top.settled != written) {
        written = top.settled;
        BLOCK_FOR(word, words)
          if (const u32 bits = masks[(u64)written * mask_stride + word])
            atomicOr(&mask[word], bits);
      }
      const Sequence tokens = open[top.open];
      BLOCK_FOR(index, tokens.length) {
        const u32 token = tokens[index];
        const NewStacks next = spell({stack, NO_NUMBER}, spellings[token], quota);
        is_over_limit |= next.is_over_limit();
        if (next.count)
          atomicOr(&mask[token / 32], 1u << token % 32);
      }
      return !is_over_limit;
    });
    if (!block_any(partials, is_over_limit))
      return true;
    __syncthreads();
    BLOCK_FOR(word, words)
      mask[word] = 0;
    return false;
  }
};

// A constraint of either sort. Beside a grammar, the table gives only the vocabulary and the EOS ids.
struct Language {
  Constraint table;
  Grammar grammar;

  METHOD bool is_live(u32 state) const {
    return grammar.exists() ? grammar.store.holds(state) : table.is_live(state);
  }
  METHOD bool is_over_limit(u32 state) const { return grammar.exists() && state == STATE_OVER_LIMIT; }

  // The state after `token`. Any state and any token are safe.
  METHOD u32 follow(u32 state, i64 token) const {
    if (!grammar.exists())
      return table.follow(state, token);
    if (!is_live(state) || token < 0 || token >= table.vocab)
      return state == STATE_OVER_LIMIT ? state : STATE_REJECTED;
    if (table.is_eos(token))
      return grammar.is_match(state) ? STATE_ENDED : STATE_REJECTED;
    return grammar.follow(state, token);
  }

  // As Grammar::write_mask, for a live state, and with EOS.
  METHOD bool write_mask(u32 state, u32 *mask) const {
    if (!grammar.exists()) {
      table.write_mask(state, mask);
      return true;
    }
    if (!grammar.write_mask(state, mask, table.words))
      return false;
    if (threadIdx.x < table.eos_count && grammar.is_match(state))
      table.mark(table.eos, table.eos_count, mask);
    return true;
  }
};
