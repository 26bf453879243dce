// Processing and sampling a batch of rows. Grid: a block of `pipeline.threads` a row.
#include "rows.cuh"

DEVICE Best prepare(const Rows &args, RowScratch &scratch, const Row &row) {
  const u32 index = blockIdx.x;
  if (args.histories.is_bad(scratch.partials, index, row.vocab))
    return {BAD_HISTORY, 0, MASKED};
  return prepare_row(args.pipeline, scratch, args.logits, index, row, args.input(index),
                     [](u32 &, u32, Best &) { return false; });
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

// Takes each row that no shortlist has settled, from its logits.
KERNEL(sample_rows, 1024, Rows) {
  __shared__ RowScratch scratch;
  if (args.settled && args.settled[blockIdx.x])
    return;
  const Row row = args.pipeline.row(blockIdx.x);
  const Best best = prepare(args, scratch, row);
  write_tokens(args, scratch.partials, Shares(args.pipeline, blockIdx.x, best.value), best,
               [](u32 token) { return token; });
}
