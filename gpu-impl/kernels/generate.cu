// Greedy, sampled and speculative generation. Grid: a block of `pipeline.threads` a sequence.
#include "row_listed.cuh"
#include "stop_strings.cuh"

enum Finish : u32 { GOES_ON, ENDS_ON_EOS, ENDS_ON_STOP, ENDS_ON_LENGTH };

struct Progress {
  u32 state;
  Finish finish;
  RowFault fault;
};

struct Generation {
  Pipeline pipeline;
  Logits logits;       // [sequences × (draft_length + 1)][vocab]
  const i64 *drafts;   // [sequences][draft_length]
  const double *draws; // [sequences][max_steps][2 if speculative, else 1], or null for greedy decoding
  Sequences prompts, stop_sequences;
  StopStrings stop_strings;
  const u32 *banned_stops; // below the minimum length
  u32 *generated;     // [sequences][max_steps]
  u32 *lengths;       // [sequences]
  u32 *tokens;        // [sequences]: the newest
  u32 *live;          // [sequences]
  Progress *progress; // [sequences]
  u32 max_steps, min_steps, draft_length;
  u32 banned_stop_count, minimum_holds_stops, minimum_yields, stops_see_prompt;

  METHOD History history(bool with_prompt) const {
    return {with_prompt ? prompts[blockIdx.x] : Sequence{nullptr, 0},
            {generated + (u64)blockIdx.x * max_steps, lengths[blockIdx.x]}};
  }
};

KERNEL(generate_reset, 64, Generation) {
  const u32 sequence = blockIdx.x;
  if (threadIdx.x)
    return;
  const Sequence prompt = args.prompts[sequence];
  args.tokens[sequence] = prompt[prompt.length - 1];
  args.lengths[sequence] = 0;
  args.live[sequence] = 1;
  args.progress[sequence] = {0, GOES_ON, ROW_SOUND};
}

// A drafted token has the first share of the first draw; beyond it, the second draws from the other tokens.
DEVICE i64 draw_token(const Generation &args, const Shares &shares, i64 drafted, u64 drafted_share) {
  const u64 position = (u64)blockIdx.x * args.max_steps + args.lengths[blockIdx.x];
  const u32 each = args.draft_length ? 2 : 1;
  const double first = args.draws[position * each], last = args.draws[position * each + each - 1];
  if (!is_draw(first) || !is_draw(last))
    return NONE;
  return point_of(first, drafted_share + shares.total()) < drafted_share ? drafted : shares.pick(last);
}

DEVICE Finish finish_after(const Generation &args, u32 token) {
  if (args.pipeline.constraint.is_eos(token))
    return ENDS_ON_EOS;
  const History history = args.history(args.stops_see_prompt);
  const bool held = args.minimum_holds_stops && history.generated.length < args.min_steps;
  for (u32 index = 0; !held && index < args.stop_sequences.count; index++) {
    const Sequence stop = args.stop_sequences[index];
    if (stop[stop.length - 1] == token && history.awaits_last_of(stop))
      return ENDS_ON_STOP;
  }
  if (args.stop_strings.end_in(history, token))
    return ENDS_ON_STOP;
  return history.generated.length + 1 == args.max_steps ? ENDS_ON_LENGTH : GOES_ON;
}

// One thread appends a token, or ends the sequence with a fault.
DEVICE void advance(const Generation &args, RowFault fault, u32 token) {
  const u32 sequence = blockIdx.x;
  Progress &progress = args.progress[sequence];
  progress.fault = fault;
  if (!fault) {
    progress.finish = finish_after(args, token);
    progress.state = args.pipeline.constraint.follow(progress.state, token);
    args.generated[(u64)sequence * args.max_steps + args.lengths[sequence]++] = args.tokens[sequence] = token;
  }
  args.live[sequence] = !fault && !progress.finish;
}

// Adds the drafted tokens that the model agrees with, and one more. Rows beyond those are not read.
KERNEL(generate_step, 1024, Generation) {
  __shared__ ListedScratch scratch;
  const u32 sequence = blockIdx.x;
  const Pipeline &pipeline = args.pipeline;
  for (u32 offset = 0; args.live[sequence]; offset++) {
    const u64 logits_row = (u64)sequence * (args.draft_length + 1) + offset;
    if (pipeline.constraint.is_over_limit(logits_row)) {
      __syncthreads();
      if (threadIdx.x == 0)
        advance(args, OVER_LIMIT, 0);
      return;
    }
    const RowInput input = {sequence,
                            0,
                            args.history(true),
                            pipeline.constraint.state_of(logits_row, args.progress[sequence].state),
                            args.lengths[sequence] < args.min_steps,
                            {args.banned_stops, args.banned_stop_count},
                            args.minimum_yields != 0};
    const Best &best = prepare_listed(pipeline, scratch, args.logits, logits_row, input);
    const i64 drafted = offset < args.draft_length ? args.drafts[logits_row - sequence] : NONE;
    __syncthreads();

    i64 token = best.token;
    if (args.draws && !best.fault) {
      const Shares shares(pipeline, sequence, best.value);
      const u64 drafted_share = threadIdx.x == 0 ? shares.take(drafted) : 0;
      if (drafted != NONE)
        __syncthreads();
      sum_listed(shares, scratch);
      if (threadIdx.x == 0)
        token = draw_token(args, shares, drafted, drafted_share);
    }
    if (threadIdx.x == 0)
      advance(args, token == NONE ? BAD_DRAW : best.fault, token);
    if (drafted == NONE)
      return;
    __syncthreads();
    if (args.tokens[sequence] != drafted)
      return;
  }
}
