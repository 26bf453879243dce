// Processing and sampling a batch of rows. Grid: a block of `pipeline.threads` a row.
#include "draw.cuh"

struct Rows {
  Pipeline pipeline;
  Logits logits; // [rows][vocab]
  Histories histories;
  u32 *faults;         // [rows], out
  const double *draws; // [rows][count], or null for the best token
  i64 *tokens;         // [rows][count], out of sample_rows
  u64 count;
};

DEVICE Best prepare(const Rows &args, RowScratch &scratch, const Row &row) {
  const u32 index = blockIdx.x;
  if (args.histories.is_bad(scratch.partials, index, row.vocab))
    return {BAD_HISTORY, 0, MASKED};
  const History history = {args.histories[index], {nullptr, 0}};
  return prepare_row(args.pipeline, scratch, args.logits, index, row, {index, index, history});
}

// Changes the logits. f32 is worked on in place; half precision is widened, and rounded once at the end.
KERNEL(process_rows, 1024, Rows) {
  __shared__ RowScratch scratch;
  const Logits &logits = args.logits;
  const Row row = logits.dtype == F32 ? Row{(float *)logits.address(blockIdx.x, 0), logits.vocab}
                                      : args.pipeline.row(blockIdx.x);
  const RowFault fault = prepare(args, scratch, row).fault;
  if (threadIdx.x == 0)
    args.faults[blockIdx.x] = fault;
  if (logits.dtype == F32 || fault > NOTHING_ALLOWED)
    return;
  // As in f32, nothing overflows to +inf.
  const float largest = logits.dtype == F16 ? from_f16(0x7bff) : from_bf16(0x7f7f);
  BLOCK_FOR(octet, divide_up(row.vocab, OCTET)) {
    float values[OCTET];
    row.as_logits().load_octet(0, octet * OCTET, values);
#pragma unroll
    for (float &value : values)
      value = value > largest ? largest : value;
    logits.store_octet(blockIdx.x, octet * OCTET, values);
  }
}

// Prepares each row once, and shares its draws among the threads.
KERNEL(sample_rows, 1024, Rows) {
  __shared__ RowScratch scratch;
  const Best best = prepare(args, scratch, args.pipeline.row(blockIdx.x));
  const Shares shares(args.pipeline, blockIdx.x, best.value);
  if (args.draws && !best.fault)
    shares.sum(scratch.partials);
  bool bad_draw = false;
  BLOCK_FOR(repeat, args.count) {
    const u64 slot = blockIdx.x * args.count + repeat;
    const double draw = args.draws ? args.draws[slot] : 0;
    bad_draw |= !is_draw(draw);
    args.tokens[slot] = best.fault || !is_draw(draw) ? NONE : args.draws ? shares.pick(draw) : best.token;
  }
  bad_draw = block_any(scratch.partials, bad_draw);
  if (threadIdx.x == 0)
    args.faults[blockIdx.x] = best.fault ? best.fault : bad_draw ? BAD_DRAW : ROW_SOUND;
}
