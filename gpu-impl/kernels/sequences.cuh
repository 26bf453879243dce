// Lists of token sequences and of texts, and histories.
#pragma once
#include "prelude.cuh"

struct Sequence {
  const u32 *tokens;
  u32 length;
  METHOD u32 operator[](u32 position) const { return tokens[position]; }
};

// Sequence i is tokens[starts[i] .. starts[i + 1]).
struct Sequences {
  const u32 *starts, *tokens;
  u64 count;
  METHOD Sequence operator[](u32 index) const {
    return {tokens + starts[index], starts[index + 1] - starts[index]};
  }
};

struct Text {
  const u8 *bytes;
  u32 length;
};

// Text i is bytes[starts[i] .. starts[i + 1]).
struct Texts {
  const u32 *starts;
  const u8 *bytes;
  u64 count;
  METHOD Text operator[](u32 index) const {
    return {bytes + starts[index], starts[index + 1] - starts[index]};
  }
};

// A prompt, which may be empty, and the tokens generated after it.
struct History {
  Sequence prompt, generated;

  METHOD u32 length() const { return prompt.length + generated.length; }
  METHOD u32 operator[](u32 position) const {
    return position < prompt.length ? prompt[position] : generated[position - prompt.length];
  }

  // Its last `count` tokens, or all if it has fewer.
  METHOD History last(u32 count) const {
    const u32 own = min(count, generated.length), prompted = min(count - own, prompt.length);
    return {{prompt.tokens + (prompt.length - prompted), prompted},
            {generated.tokens + (generated.length - own), own}};
  }

  // Whether the history ends with tokens[first .. first + count).
  template <class Tokens> METHOD bool ends_with(const Tokens &tokens, u32 first, u32 count) const {
    if (count > length())
      return false;
    for (u32 index = 0; index < count; index++)
      if ((*this)[length() - count + index] != tokens[first + index])
        return false;
    return true;
  }

  // Whether one more token, the sequence's last, would make the history end with it.
  METHOD bool awaits_last_of(const Sequence &sequence) const {
    return ends_with(sequence, 0, sequence.length - 1);
  }

  // The whole block visits each token that would repeat an n-gram of `size`, once for each occurrence.
  template <class Visit> METHOD void for_repeats(u32 size, Visit visit) const {
    const u32 context = size - 1;
    BLOCK_FOR(first, length() - min(context, length()))
      if (ends_with(*this, first, context))
        visit((*this)[first + context]);
  }
};
