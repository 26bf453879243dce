// The first kernel of a beam step: what each beam allows, and which of those tokens are special.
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
  BLOCK_FOR(index, rules.stop_sequences.count) {
    const Sequence stop = rules.stop_sequences[index];
    if (history_of(beams, row, rules.stops_see_prompt).awaits_last_of(stop))
      atomicOr(table.insert(stop[stop.length - 1]), STOPS);
  }
}

// Clears a token's bit, and says whether it was set.
DEVICE bool ban(u32 *mask, u32 token) {
  return atomicAnd(&mask[token / 32], ~(1u << token % 32)) >> token % 32 & 1;
}

DEVICE void apply_bans(const Beams &beams, u32 row, u32 *mask) {
  const Rules &rules = beams.rules;
  const History history = history_of(beams, row, rules.processors_see_prompt);
  if (history.generated.length < beams.min_steps)
    BLOCK_FOR(index, rules.eos_count)
      ban(mask, rules.eos[index]);
  BLOCK_FOR(index, rules.bad_words.count) {
    const Sequence word = rules.bad_words[index];
    if (history.awaits_last_of(word))
      ban(mask, word[word.length - 1]);
  }
  for (u32 index = 0; index < rules.ngram_count; index++)
    history.for_repeats(rules.ngram_sizes[index], [mask](u32 token) { ban(mask, token); });
}

// Writes `ordinary`, `special` and `specials`. Grid: a block a rule row.
KERNEL(beam_masks, 1024, Beams) {
  const u32 row = args.rule_rows_per_prompt == 1 ? blockIdx.x * args.width : blockIdx.x;
  if (!args.is_live(row))
    return;
  const Constraint &constraint = args.constraint;
  const SpecialTable table = args.specials_of(row);
  u32 *ordinary = args.ordinary_of(row), *special = args.special_of(row);

  if (constraint.exists()) {
    constraint.write_mask(args.states[row], ordinary);
    if (threadIdx.x == 0 && args.dead_end_is_fault && !constraint.allowed_count(args.states[row]))
      atomicMax(&args.searches[row / args.width].fault, DEAD_END);
    __syncthreads();
  }
  BLOCK_FOR(word, args.tiles * 32) {
    const u32 permitted = args.rules.permitted[word];
    ordinary[word] = constraint.exists() && permitted ? ordinary[word] & permitted : permitted;
    special[word] = 0;
  }
  BLOCK_FOR(slot, table.size)
    table.slots[slot] = {NO_TOKEN, 0};
  __syncthreads();

  list_specials(args, row);
  apply_bans(args, row, ordinary);
  __syncthreads();

  BLOCK_FOR(slot, table.size) {
    const u32 token = table.slots[slot].token;
    if (token != NO_TOKEN && ban(ordinary, token))
      atomicOr(&special[token / 32], 1u << token % 32);
  }
}
