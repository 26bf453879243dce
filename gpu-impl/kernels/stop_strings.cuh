// Whether a token completes a stop string.
#pragma once
#include "sequences.cuh"

struct StopStrings {
  Texts strings, spellings;
  const u32 *last_tokens; // [last_token_count], ascending: those that complete one after some history
  u32 last_token_count;
  u32 min_steps; // the generated tokens that must precede such a token

  // Whether the history's bytes, followed by `tail`, end with the string.
  METHOD bool ends_with(const History &history, Text tail, Text string) const {
    u32 position = history.length();
#pragma unroll 1
    while (string.length) {
      if (tail.length) {
        if (tail.bytes[--tail.length] != string.bytes[--string.length])
          return false;
      } else if (position) {
        tail = spellings[history[--position]];
      } else {
        return false;
      }
    }
    return true;
  }

  // An occurrence may end anywhere inside the token.
  METHOD bool end_in(const History &history, u32 token) const {
    if (history.generated.length < min_steps)
      return false;
#pragma unroll 1
    for (u32 index = 0; index < strings.count; index++)
#pragma unroll 1
      for (Text head = spellings[token]; head.length; head.length--)
        if (ends_with(history, head, strings[index]))
          return true;
    return false;
  }
};
