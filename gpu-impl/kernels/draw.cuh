// Turning uniform draws into tokens. Tokens share [0, 1) by their integer weights, in the order of their ids.
#pragma once
#include "chain.cuh"

constexpr i64 NONE = -1;

DEVICE bool is_draw(double draw) { return draw >= 0 && draw < 1; }

// A draw as a whole number below `total`, which is positive.
DEVICE u64 point_of(double draw, u64 total) { return min((u64)(draw * (double)total), total - 1); }

// A prepared row in which some token is allowed. It is cut into one span a thread, whose running totals are
// stored once; a draw then searches those, and weighs the tokens of one span.
struct Shares {
  Row row;
  u64 *span_ends;
  u32 spans;
  float best;

  METHOD Shares(const Pipeline &pipeline, u64 index, float best)
      : row(pipeline.row(index)), span_ends(pipeline.span_ends + index * pipeline.threads),
        spans(pipeline.threads), best(best) {}

  METHOD Shares(Row row, u64 *span_ends, float best)
      : row(row), span_ends(span_ends), spans(blockDim.x), best(best) {}

  METHOD u32 span_start(u32 span) const {
    return min(span * divide_up(row.vocab, spans * OCTET) * OCTET, row.vocab);
  }

  // Before `sum`, one thread takes a drafted token out, and gets its weight. Any token is safe.
  METHOD u64 take(i64 token) const {
    if (token < 0 || token >= row.vocab)
      return 0;
    const u64 weight = row_weight(row.values[token], best);
    row.values[token] = MASKED;
    return weight;
  }

  // The whole block stores the running totals. It skips a span if is_banned(start, end). Ends with a barrier.
  template <class IsBanned> METHOD void sum(Partials &partials, IsBanned is_banned) const {
    u64 mine = 0;
    const u32 start = span_start(threadIdx.x), end = span_start(threadIdx.x + 1);
    for (u32 first = is_banned(start, end) ? end : start; first < end; first += OCTET) {
      float values[OCTET];
      row.as_logits().load_octet(0, first, values);
#pragma unroll
      for (const float value : values)
        mine += row_weight(value, best);
    }
    span_ends[threadIdx.x] = block_prefix_sum(partials, mine);
    __syncthreads();
  }

  METHOD u64 total() const { return span_ends[spans - 1]; }

  // The first token whose running total exceeds the draw's point. The total is positive.
  METHOD u32 pick(double draw) const {
    const u64 point = point_of(draw, total());
    const u32 span = lower_bound(span_ends, 0, spans, point + 1), last = span_start(span + 1) - 1;
    u64 reached = span ? span_ends[span - 1] : 0;
    u32 token = span_start(span);
    while (token < last && (reached += row_weight(row.values[token], best)) <= point)
      token++;
    return token;
  }
};
