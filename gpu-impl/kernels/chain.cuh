// From a row of logits to the row that a token is chosen from: masks, then a chain of processors.
// Every thread of the block must call these functions, with the same arguments.
#pragma once
#include "constraint.cuh"
#include "logits.cuh"
#include "sequences.cuh"
#include "truncate.cuh"

enum ProcessorKind : u32 {
  TEMPERATURE,
  TOP_K,
  TOP_P,
  MIN_P,
  REPETITION,
  FREQUENCY,
  PRESENCE,
  NO_REPEAT_NGRAM,
  BAD_WORDS,
  BIAS,
  ALLOWED,
  FORBIDDEN
};

struct Processor {
  double amount;
  ProcessorKind kind;
  u32 size;       // k, an n-gram's n, a penalty's window, or the least that top-p or min-p keeps
  u32 first, end; // its range of `tokens`, `biases` or `bad_words`
  u32 skips_prompt;
  u32 depth; // if a block may go on from here with a shortlist of its row, the groups that it must have
};

// The settings and the memory of a batch of rows, a block to each.
struct Pipeline {
  Constraint constraint;   // with no states, it still gives the vocabulary and the EOS ids
  const u32 *chain_starts; // [chains + 1]
  const Processor *processors;
  const u32 *tokens;
  const u32 *bias_tokens;
  const float *biases;
  Sequences bad_words;
  float *values;   // [rows][vocab]
  u32 *counts;     // [rows][vocab], if there is a penalty; all 0 between uses
  u64 *span_ends;  // [rows][threads]: see draw.cuh
  u32 *long_masks; // [rows][words], or null if shared memory has that room
  u32 threads, chains;
  u32 top_k_keeps_ties, top_p_keeps_ties, top_p_must_pass, constraint_wins;

  METHOD Row row(u64 index) const { return {values + index * constraint.vocab, constraint.vocab}; }
};

// Declare one as __shared__.
struct RowScratch {
  alignas(16) u32 short_mask[SHARED_WORDS];
  Partials partials;
  MassHistogram histogram;

  METHOD u32 *mask(const Pipeline &pipeline) {
    return pipeline.long_masks ? pipeline.long_masks + (u64)blockIdx.x * pipeline.constraint.words
                               : short_mask;
  }
};

// What one row depends on, beside its logits.
struct RowInput {
  u64 index; // in the pipeline's memory
  u32 chain;
  History history;
  u32 state;
  bool bans_eos;
  Sequence banned_with_eos;
  bool ban_yields; // where the constraint leaves no other token
};

// The histories that an engine keeps. With no `lengths`, all are empty.
struct Histories {
  const u32 *tokens;  // [rows][row_stride]
  const u32 *lengths; // [rows]
  u64 row_stride;

  METHOD Sequence operator[](u32 row) const {
    return {tokens + row * row_stride, lengths ? lengths[row] : 0};
  }

  METHOD bool is_too_long(u32 row) const { return (*this)[row].length > min(row_stride, 0x7fffffffull); }

  METHOD bool is_bad(Partials &partials, u32 row, u32 vocab) const {
    const Sequence history = (*this)[row];
    if (!history.length || is_too_long(row))
      return history.length;
    bool bad = false;
    BLOCK_FOR(position, history.length)
      bad |= history[position] >= vocab;
    return block_any(partials, bad);
  }
};

// Of the threads that meet one token, the first takes its count and changes its value.
template <class Part>
DEVICE void penalise(const Part &row, const Processor &processor, const History &history, u32 *counts) {
  BLOCK_FOR(position, history.length())
    if (const u32 token = history[position]; row.slot(token) < row.vocab)
      atomicAdd(&counts[token], 1u);
  __syncthreads();
  const float amount = processor.amount;
  BLOCK_FOR(position, history.length()) {
    const u32 token = history[position], slot = row.slot(token);
    const u32 count = slot < row.vocab ? atomicExch(&counts[token], 0u) : 0;
    if (!count)
      continue;
    const float value = row.values[slot];
    row.values[slot] = saturate_upwards(processor.kind == FREQUENCY  ? value - (float)count * amount
                                        : processor.kind == PRESENCE ? value - amount
                                        : value > 0                  ? value / amount
                                                                     : value * amount);
  }
}

// `unlisted` is the weight of the tokens that a shortlist lacks.
DEVICE void truncate(const Pipeline &pipeline, RowScratch &scratch, const Row &row,
                     const Processor &processor, u64 unlisted) {
  const bool by_count = processor.kind == TOP_K;
  // Only the whole support reaches a probability of 1, though the weights of its tail round to nothing.
  if (by_count ? processor.size >= row.vocab : processor.kind == TOP_P && processor.amount >= 1)
    return;
  const Mass mass = {!by_count, by_count ? 0 : row.best(scratch.partials).value};
  u64 floor = ~0ull; // a token stays if its key is at least this
  if (!by_count && processor.size > 1) {
    floor = prefix_end(scratch.histogram, row, {false, 0}, processor.size, false);
    __syncthreads();
  }
  if (processor.kind == MIN_P) {
    const double least = processor.amount * (double)(1ull << ROW_BITS);
    return row.map([=](float value, u32 token) {
      return (double)mass(value) < least && rank_key(value, token) < floor ? MASKED : value;
    });
  }
  const u64 needed = by_count ? processor.size
                              : nucleus_mass(total_mass(scratch.partials, row, mass) + unlisted,
                                             processor.amount, pipeline.top_p_must_pass);
  const bool keeps_ties = by_count ? pipeline.top_k_keeps_ties : pipeline.top_p_keeps_ties;
  if (const u64 cut = min(floor, prefix_end(scratch.histogram, row, mass, needed, keeps_ties)))
    row.map([cut](float value, u32 token) { return rank_key(value, token) < cut ? MASKED : value; });
}

// Any processor but a truncation. These treat each token by itself, so they work on any part of a row. `mask`
// has a bit for each of the part's values.
template <class Part>
DEVICE void adjust(const Pipeline &pipeline, u32 *mask, const Part &row, const RowInput &input,
                   const Processor &processor) {
  const auto ban = [&](u32 token) {
    if (const u32 slot = row.slot(token); slot < row.vocab)
      row.ban(slot);
  };
  const History history = {processor.skips_prompt ? Sequence{nullptr, 0} : input.history.prompt,
                           input.history.generated};
  const u32 first = processor.first, count = processor.end - first;
  switch (processor.kind) {
  case TEMPERATURE:
    row.map(
        [divisor = (float)processor.amount](float value, u32) { return saturate_upwards(value / divisor); });
    break;
  case TOP_K:
  case TOP_P:
  case MIN_P:
    break;
  case REPETITION:
  case FREQUENCY:
  case PRESENCE:
    penalise(row, processor, history.last(processor.size),
             pipeline.counts + input.index * pipeline.constraint.vocab);
    break;
  case NO_REPEAT_NGRAM:
    history.for_repeats(processor.size, ban);
    break;
  case BAD_WORDS:
    BLOCK_FOR(index, count) {
      const Sequence word = pipeline.bad_words[first + index];
      if (history.awaits_last_of(word))
        ban(word[word.length - 1]);
    }
    break;
  case BIAS:
    BLOCK_FOR(index, count)
      if (const u32 slot = row.slot(pipeline.bias_tokens[first + index]); slot < row.vocab)
        row.values[slot] = saturate_upwards(row.values[slot] + pipeline.biases[first + index]);
    break;
  case ALLOWED:
    BLOCK_FOR(word, divide_up(row.vocab, 32))
      mask[word] = 0;
    __syncthreads();
    BLOCK_FOR(index, count)
      if (const u32 slot = row.slot(pipeline.tokens[first + index]); slot < row.vocab)
        atomicOr(&mask[slot / 32], 1u << slot % 32);
    __syncthreads();
    row.map([&](float value, u32 slot) { return bit_is_set(mask, slot) ? value : MASKED; });
    break;
  case FORBIDDEN:
    BLOCK_FOR(index, count)
      ban(pipeline.tokens[first + index]);
    break;
  }
}

template <class Part>
DEVICE void apply(const Pipeline &pipeline, RowScratch &scratch, u32 *mask, const Part &row,
                  const RowInput &input, const Processor &processor, u64 unlisted = 0) {
  if (processor.kind == TOP_K || processor.kind == TOP_P || processor.kind == MIN_P)
    truncate(pipeline, scratch, row, processor, unlisted);
  else
    adjust(pipeline, mask, row, input, processor);
}

DEVICE bool minimum_leaves_a_token(const Pipeline &pipeline, RowScratch &scratch, const Row &row,
                                   const RowInput &input) {
  bool found = false;
  BLOCK_FOR(token, row.vocab) {
    bool stays = row.values[token] != MASKED && !pipeline.constraint.is_eos(token);
    for (u32 index = 0; stays && index < input.banned_with_eos.length; index++)
      stays = input.banned_with_eos[index] != token;
    found |= stays;
  }
  found = block_any(scratch.partials, found);
  __syncthreads();
  return found;
}

// Fills `row` from one row of `logits`, which may be the same memory if there is no constraint. It does not
// go on past a bad logit. Otherwise any thread may read the whole row afterwards.
// shortcut(index, end, best) may apply processors and advance `index`, or finish the row and return true.
template <class Shortcut>
DEVICE Best prepare_row(const Pipeline &pipeline, RowScratch &scratch, const Logits &logits, u64 logits_row,
                        const Row &row, const RowInput &input, Shortcut shortcut) {
  const Constraint &constraint = pipeline.constraint;
  const bool constrained = constraint.exists(),
             in_place = (char *)row.values == logits.address(logits_row, 0);
  if (constrained) {
    constraint.write_mask(input.state, scratch.mask(pipeline));
    __syncthreads();
  }
  bool sound = true;
  BLOCK_FOR(octet, divide_up(row.vocab, OCTET)) {
    const u32 first = octet * OCTET,
              allowed = constrained ? scratch.mask(pipeline)[first / 32] >> first % 32 : ~0u;
    float values[OCTET];
    logits.load_octet(logits_row, first, values);
#pragma unroll
    for (u32 turn = 0; turn < OCTET; turn++) {
      sound &= values[turn] < INFINITE;
      values[turn] = allowed & 1u << turn ? values[turn] : MASKED;
    }
    if (!in_place)
      row.as_logits().store_octet(0, first, values);
  }
  if (block_any(scratch.partials, !sound))
    return {BAD_LOGIT, 0, MASKED};
  __syncthreads();
  if (input.bans_eos &&
      (!constrained || !input.ban_yields || minimum_leaves_a_token(pipeline, scratch, row, input))) {
    BLOCK_FOR(index, constraint.eos_count)
      row.ban(constraint.eos[index]);
    BLOCK_FOR(index, input.banned_with_eos.length)
      row.ban(input.banned_with_eos[index]);
    __syncthreads();
  }

  const u32 *range = pipeline.chain_starts + (pipeline.chains == 1 ? 0 : input.chain);
  u32 index = range[0];
  if (Best best; shortcut(index, range[1], best))
    return best;
  for (; index < range[1]; index++) {
    apply(pipeline, scratch, scratch.mask(pipeline), row, input, pipeline.processors[index]);
    __syncthreads();
  }

  const Best best = row.best(scratch.partials);
  if (!best.fault || !constrained || !pipeline.constraint_wins)
    return best;
  constraint.write_mask(input.state, scratch.mask(pipeline));
  __syncthreads();
  row.map([&](float, u32 token) { return bit_is_set(scratch.mask(pipeline), token) ? 0.0f : MASKED; });
  __syncthreads();
  return row.best(scratch.partials);
}
