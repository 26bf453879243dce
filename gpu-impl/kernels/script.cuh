// Evaluating a scripted model. common/src defines its seeded and its prompted rows.
#pragma once
#include "logits.cuh"
#include "sequences.cuh"

constexpr u32 FILLED = 0, SEEDED = 1, PROMPTED = 2;
constexpr u32 TRACKS = 5, ECHOES = 3, UNNAMED = 0xffffffffu;

// The constants of the test model's closed form.
struct Prompted {
  u32 track_lags[TRACKS], echo_lags[ECHOES];
  float track_gains[TRACKS], floor, never, key_gain, echo;
  u32 first_key, keys, first_digit;
  u32 tokens; // the length of `Model::named`
};

// Drawn from `seed`, dictated by the prompt, or `fill` but for the exceptions [first .. end).
struct ScriptedRow {
  u32 kind, seed;
  float fill;
  u32 first, end;
};

struct Model {
  Sequences histories;     // in lexicographic order
  const ScriptedRow *rows; // [histories + 1]: the last is the default
  const u32 *exception_tokens;
  const float *exception_values;
  const Prompted *prompted; // of a prompted default
  const u32 *named;         // the token that each token names in a track, or UNNAMED
  Logits logits;            // [rows][vocab], out

  METHOD u32 named_by(u32 token) const { return token < prompted->tokens ? named[token] : UNNAMED; }
};

constexpr u32 GOLDEN = 0x9e3779b9u;

DEVICE u32 mix(u32 value) {
  value = (value ^ value >> 16) * 0x85ebca6bu;
  value = (value ^ value >> 13) * 0xc2b2ae35u;
  return value ^ value >> 16;
}

DEVICE u32 history_hash(u32 seed, const History &history) {
  u32 hash = mix(seed);
  for (u32 position = 0; position < history.length(); position++)
    hash = mix((hash ^ history[position]) + GOLDEN);
  return hash;
}

DEVICE float seeded_logit(u32 hash, u32 token) {
  const u32 draw = mix(hash ^ token * GOLDEN) >> 8 | 1;
  const u32 steps = (__float_as_uint(16777216.0f) - __float_as_uint((float)draw)) >> 15;
  return __uint_as_float(__float_as_uint((float)steps * (1.0f / 256)) & 0xffff0000u);
}

DEVICE i32 compare(const Sequence &listed, const History &history) {
  for (u32 position = 0; position < min(listed.length, history.length()); position++)
    if (listed[position] != history[position])
      return listed[position] < history[position] ? -1 : 1;
  return (i32)listed.length - (i32)history.length();
}

// The index of a history in the list, or the list's length.
DEVICE u32 find(const Sequences &histories, const History &history) {
  for (u32 begin = 0, end = histories.count; begin < end;) {
    const u32 middle = begin + (end - begin) / 2;
    const i32 order = compare(histories[middle], history);
    if (order == 0)
      return middle;
    if (order < 0)
      begin = middle + 1;
    else
      end = middle;
  }
  return histories.count;
}

// Declare one as __shared__.
struct Lookup {
  u32 found, hash;
  u32 tracks[TRACKS], echoes[ECHOES], digit; // the tokens that the test model has read, or UNNAMED
};

// The history is longer than every lag.
DEVICE void read_prompt(const Model &model, const History &history, Lookup &lookup) {
  const Prompted &form = *model.prompted;
  const u32 newest = history.length() - 1;
  for (u32 track = 0; track < TRACKS; track++)
    lookup.tracks[track] = model.named_by(history[newest - form.track_lags[track]]);
  for (u32 echo = 0; echo < ECHOES; echo++) {
    const u32 token = history[newest - form.echo_lags[echo]];
    lookup.echoes[echo] = model.named_by(token) == token ? token : UNNAMED;
  }
  u32 highest = 0; // counted from 1
  for (u32 position = 0; position <= newest; position++)
    if (history[position] - form.first_key < form.keys)
      highest = max(highest, history[position] - form.first_key + 1);
  lookup.digit = highest ? form.first_digit + highest - 1 : UNNAMED;
}

DEVICE float prompted_logit(const Model &model, const Lookup &lookup, u32 token) {
  const Prompted &form = *model.prompted;
  if (model.named_by(token) != token)
    return form.never;
  float logit = token == lookup.digit ? form.floor + form.key_gain : form.floor;
  for (u32 track = 0; track < TRACKS; track++)
    if (lookup.tracks[track] == token)
      logit += form.track_gains[track];
  for (u32 echo = 0; echo < ECHOES; echo++) {
    const u32 earlier = lookup.echoes[echo];
    if (earlier != UNNAMED && mix(form.echo_lags[echo] << 20 | earlier << 10 | token) & 1)
      logit += form.echo;
  }
  return logit;
}

// The whole block writes the logits that follow a history, which only its first thread reads.
DEVICE void write_scripted_row(const Model &model, Lookup &lookup, u32 row, const History &history) {
  if (threadIdx.x == 0) {
    lookup.found = find(model.histories, history);
    if (model.rows[lookup.found].kind == PROMPTED)
      read_prompt(model, history, lookup);
    else
      lookup.hash = history_hash(model.rows[lookup.found].seed, history);
  }
  __syncthreads();
  const ScriptedRow scripted = model.rows[lookup.found];
  const Logits logits = model.logits;
  BLOCK_FOR(token, logits.vocab)
    logits.store(row, token,
                 scripted.kind == FILLED   ? scripted.fill
                 : scripted.kind == SEEDED ? seeded_logit(lookup.hash, token)
                                           : prompted_logit(model, lookup, token));
  __syncthreads();
  BLOCK_FOR(index, scripted.end - scripted.first)
    logits.store(row, model.exception_tokens[scripted.first + index],
                 model.exception_values[scripted.first + index]);
}
