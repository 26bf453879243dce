// Processors and stop rules inside beam search.
//
// For one beam, each allowed token is ordinary or special. An ordinary token's value rises with its logit,
// so a tile's best logit gives its best candidate. The few special ones, which have a penalty or a bias or
// would end the beam, are listed and scored one by one.
#pragma once
#include "arithmetic.cuh"
#include "stop_strings.cuh"

// A special token's traits: these flags, over the number of times that the history holds it.
constexpr u32 IS_EOS = 1u << 31, STOPS = 1u << 30, BANNED = 1u << 29, OCCURRENCES = BANNED - 1;
constexpr u32 ENDS = IS_EOS | STOPS;

constexpr u32 NO_TOKEN = 0xffffffffu;
struct alignas(8) Special {
  u32 token, traits;
};

// A hash table with open addressing. Less than two thirds of it are ever in use.
struct SpecialTable {
  Special *slots;
  u32 size;

  // A beam's table is followed by one for each penalty window, which counts the tokens in that window.
  METHOD SpecialTable window(u32 number) const { return {slots + (u64)number * size, size}; }

  METHOD u32 home(u32 token) const { return (u64)(token * 0x9e3779b9u) * size >> 32; }
  METHOD u32 after(u32 slot) const { return slot + 1 < size ? slot + 1 : 0; }

  // Returns where the token's traits are, for an atomic update.
  METHOD u32 *insert(u32 token) const {
    for (u32 slot = home(token);; slot = after(slot)) {
      const u32 held = atomicCAS(&slots[slot].token, NO_TOKEN, token);
      if (held == NO_TOKEN || held == token)
        return &slots[slot].traits;
    }
  }

  // The token's slot, or an empty one.
  METHOD Special find(u32 token) const {
    u32 slot = home(token);
    while (slots[slot].token != token && slots[slot].token != NO_TOKEN)
      slot = after(slot);
    return slots[slot];
  }
};

// A processor that changes values. Those that only ban commute with all others, and become masks.
enum AdjustmentKind : u32 { TEMPERATURE, REPETITION, FREQUENCY, PRESENCE, BIAS };
struct Adjustment {
  AdjustmentKind kind;
  float amount;
  // A bias's range of `bias_tokens`, which ascend within it. For a penalty, its window's number, from 1,
  // and size.
  u32 first, end;
};

struct Rules {
  const u32 *permitted; // [tiles][32]: what `allowed_tokens` and `forbidden_tokens` leave of the vocabulary
  const Adjustment *adjustments;
  const u32 *bias_tokens;
  const float *bias_amounts;
  const u32 *ngram_sizes;
  const u32 *eos;
  Sequences bad_words, stop_sequences;
  StopStrings stop_strings;
  u32 adjustment_count, bias_count, ngram_count, eos_count;
  u32 counts_history, processors_see_prompt, stops_see_prompt, window_count;

  template <u32 COUNT> METHOD void adjust_ordinary(float (&values)[COUNT]) const {
#pragma unroll 1
    for (u32 index = 0; index < adjustment_count; index++) {
      const Adjustment adjustment = adjustments[index];
      if (adjustment.kind != TEMPERATURE)
        continue;
#pragma unroll
      for (float &value : values)
        value = saturate_upwards(value / adjustment.amount);
    }
  }

  METHOD float adjust_special(float value, Special special, SpecialTable table) const {
#pragma unroll 1
    for (u32 index = 0; index < adjustment_count; index++) {
      const Adjustment adjustment = adjustments[index];
      const bool is_windowed = adjustment.kind != BIAS && adjustment.first;
      const u32 occurrences =
          (is_windowed ? table.window(adjustment.first).find(special.token) : special).traits & OCCURRENCES;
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
