// Which tokens the processors and stop rules leave ordinary, and which they make special. It begins each step
// if a rule reads a history, and otherwise runs once, at the start.
#include "beam.cuh"

DEVICE History history_of(const Beams &beams, u32 row, bool with_prompt) {
  const u32 prompt = row / beams.width;
  const Sequence generated = {beams.histories + (u64)row * beams.max_steps, beams.steps[prompt]};
  return {with_prompt ? beams.prompts[prompt] : Sequence{nullptr, 0}, generated};
}

DEVICE void list_specials(const Beams &beams, u32 row) {
  const Rules &rules = beams.rules;
  const SpecialTable table = beams.specials_of(row);
  BLOCK_FOR(index, rules.eos_count)
    atomicOr(table.insert(rules.eos[index]), IS_EOS);
  BLOCK_FOR(index, rules.bias_count)
    table.insert(rules.bias_tokens[index]);
  if (rules.counts_history) {
    const History history = history_of(beams, row, rules.processors_see_prompt);
    BLOCK_FOR(position, history.length())
      atomicAdd(table.insert(history[position]), 1u);
  }
  for (u32 index = 0; rules.window_count && index < rules.adjustment_count; index++) {
    const Adjustment adjustment = rules.adjustments[index];
    if (adjustment.kind == BIAS || !adjustment.first)
      continue;
    const History recent = history_of(beams, row, rules.processors_see_prompt).last(adjustment.end);
    BLOCK_FOR(position, recent.length())
      atomicAdd(table.window(adjustment.first).insert(recent[position]), 1u);
  }
  BLOCK_FOR(index, rules.stop_sequences.count) {
    const Sequence stop = rules.stop_sequences[index];
    if (history_of(beams, row, rules.stops_see_prompt).awaits_last_of(stop))
      atomicOr(table.insert(stop[stop.length - 1]), STOPS);
  }
  BLOCK_FOR(index, rules.stop_strings.last_token_count) {
    const u32 token = rules.stop_strings.last_tokens[index];
    if (rules.stop_strings.end_in(history_of(beams, row, rules.stops_see_prompt), token))
      atomicOr(table.insert(token), STOPS);
  }
}

// Clears a token's bit, and says whether it was set.
DEVICE bool ban(u32 *mask, u32 token) {
  return atomicAnd(&mask[token / 32], ~(1u << token % 32)) >> token % 32 & 1;
}

DEVICE void apply_bans(const Beams &beams, u32 row, u32 *mask) {
  const Rules &rules = beams.rules;
  const History history = history_of(beams, row, rules.processors_see_prompt);
  BLOCK_FOR(index, rules.bad_words.count) {
    const Sequence word = rules.bad_words[index];
    if (history.awaits_last_of(word))
      ban(mask, word[word.length - 1]);
  }
  for (u32 index = 0; index < rules.ngram_count; index++)
    history.for_repeats(rules.ngram_sizes[index], [mask](u32 token) { ban(mask, token); });
}

// Writes `ordinary` and `specials`. Grid: a block a rule row.
KERNEL(beam_rules, 1024, Beams) {
  const u32 row = blockIdx.x;
  if (!args.is_live(row))
    return;
  const SpecialTable table = args.specials_of(row);
  u32 *ordinary = args.ordinary_of(row);
  write_words(ordinary, args.tiles * 32, args.rules.permitted);
  BLOCK_FOR(slot, table.size * (1 + args.rules.window_count))
    table.slots[slot] = {NO_TOKEN, 0};
  __syncthreads();

  list_specials(args, row);
  apply_bans(args, row, ordinary);
  __syncthreads();

  BLOCK_FOR(slot, table.size) {
    Special &special = table.slots[slot];
    if (special.token != NO_TOKEN && !ban(ordinary, special.token))
      special.traits |= BANNED;
  }
}
