// Processors and stop rules inside beam search.
//
// For one beam, each allowed token is ordinary or special. An ordinary token's value rises with its logit,
// so a tile's best logit gives its best candidate. The few special ones, which have a penalty or a bias or
// would end the beam, are listed and scored one by one.
#pragma once
#include "arithmetic.cuh"
#include "sequences.cuh"

// A special token's traits: these flags, over the number of times that the history holds it.
constexpr u32 IS_EOS = 1u << 31, STOPS = 1u << 30, OCCURRENCES = STOPS - 1;

constexpr u32 NO_TOKEN = 0xffffffffu;
struct Special {
  u32 token, traits;
};

// A hash table with open addressing. Its size is a power of two, and it is never more than half full.
struct SpecialTable {
  Special *slots;
  u32 size;

  METHOD u32 home(u32 token) const { return token * 0x9e3779b9u >> 12 & (size - 1); }

  // Returns where the token's traits are, for an atomic update.
  METHOD u32 *insert(u32 token) const {
    for (u32 slot = home(token);; slot = (slot + 1) & (size - 1)) {
      const u32 held = atomicCAS(&slots[slot].token, NO_TOKEN, token);
      if (held == NO_TOKEN || held == token)
        return &slots[slot].traits;
    }
  }

  METHOD u32 traits(u32 token) const {
    u32 slot = home(token);
    while (slots[slot].token != token && slots[slot].token != NO_TOKEN)
      slot = (slot + 1) & (size - 1);
    return slots[slot].traits;
  }
};

// A processor that changes values. Those that only ban commute with all others, and become masks.
enum AdjustmentKind : u32 { TEMPERATURE, REPETITION, FREQUENCY, PRESENCE, BIAS };
struct Adjustment {
  AdjustmentKind kind;
  float amount;
  u32 first, end; // a bias's range of `bias_tokens`, which ascend within it
};

DEVICE float with_temperature(float value, float temperature) {
  return saturate_upwards(value / temperature);
}

struct Rules {
  const u32 *permitted; // [tiles][32]: what `allowed_tokens` and `forbidden_tokens` leave of the vocabulary
  const Adjustment *adjustments;
  const u32 *bias_tokens;
  const float *bias_amounts;
  const u32 *ngram_sizes;
  const u32 *eos;
  Sequences bad_words, stop_sequences;
  u32 adjustment_count, bias_count, ngram_count, eos_count;
  u32 counts_history, processors_see_prompt, stops_see_prompt;

  METHOD float adjust_ordinary(float value) const {
    for (u32 index = 0; index < adjustment_count; index++)
      if (adjustments[index].kind == TEMPERATURE)
        value = with_temperature(value, adjustments[index].amount);
    return value;
  }

  METHOD float adjust_special(float value, Special special) const {
    const u32 occurrences = special.traits & OCCURRENCES;
    for (u32 index = 0; index < adjustment_count; index++) {
      const Adjustment adjustment = adjustments[index];
      if (adjustment.kind == TEMPERATURE) {
        value /= adjustment.amount;
      } else if (adjustment.kind == BIAS) {
        const u32 found = lower_bound(bias_tokens, adjustment.first, adjustment.end, special.token);
        if (found < adjustment.end && bias_tokens[found] == special.token)
          value += bias_amounts[found];
      } else if (occurrences && adjustment.kind == REPETITION) {
        value = value > 0 ? value / adjustment.amount : value * adjustment.amount;
      } else if (occurrences) {
        value -= adjustment.kind == FREQUENCY ? (float)occurrences * adjustment.amount : adjustment.amount;
      }
      value = saturate_upwards(value);
    }
    return value;
  }
};
