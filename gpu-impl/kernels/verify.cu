// The acceptance of a batch of draft trees, after tree_walk. One kernel prepares every node's row at once,
// and one follows the chosen tokens down each tree.
#include "row_listed.cuh"

struct NodeSummary {
  Best best;
  u64 children_share; // the weight that its children took from its row
  u64 own_share;      // the weight that it took from its parent's row
};

struct Verification {
  Pipeline pipeline;
  Logits logits;                                       // [trees × nodes][vocab]
  Histories histories;                                 // [trees]: up to and including the root
  const i64 *next_token, *next_sibling, *draft_tokens; // [trees][nodes]
  const double *draws;                                 // [trees][count][levels][2], or null if greedy
  const u32 *states, *parents;                         // [trees][nodes], from tree_walk
  u32 *paths;                                          // [trees][nodes][levels], scratch
  NodeSummary *summaries;                              // [trees][nodes], scratch
  i64 *tokens, *accepted;                              // [trees][count][levels], out
  u32 *faults;                                         // [trees][count], out
  u32 trees, nodes, levels, count;

  METHOD bool is_live(u64 row) const { return states[row] < STATE_ENDED; }
};

// Writes `summaries`, and the rows of live nodes. Grid: a block of `pipeline.threads` a node.
KERNEL(verify_rows, 1024, Verification) {
  __shared__ ListedScratch scratch;
  __shared__ u32 depth;
  const u32 row = blockIdx.x, tree = row / args.nodes, root = tree * args.nodes;
  if (!args.is_live(row))
    return;
  // The path is found from its end, so it is written from there too.
  u32 *path_end = args.paths + (u64)(row + 1) * args.levels;
  if (threadIdx.x == 0) {
    depth = 0;
    for (u32 node = row; node != root && depth < args.levels; node = root + args.parents[node])
      *(path_end - ++depth) = args.draft_tokens[node];
  }
  __syncthreads();
  if (depth == args.levels)
    return;

  const Pipeline &pipeline = args.pipeline;
  const u32 state = pipeline.constraint.state_of(row, args.states[row]);
  const RowInput input = {row, tree, {args.histories[tree], {path_end - depth, depth}}, state};
  if (args.histories.is_bad(scratch.partials, tree, args.logits.vocab)) {
    if (threadIdx.x == 0)
      args.summaries[row].best = {BAD_HISTORY, 0, MASKED};
    return;
  }
  const Best &best = prepare_listed(pipeline, scratch, args.logits, row, input);
  if (threadIdx.x == 0)
    args.summaries[row].best = best;
  if (!args.draws || best.fault)
    return;

  const Shares shares(pipeline, row, best.value);
  __syncthreads();
  if (threadIdx.x == 0) {
    // The root again, so that no register holds it through the chain.
    const u32 first = scratch.input.chain * args.nodes;
    u64 taken = 0;
    for (i64 child = args.next_token[row]; child != NONE; child = args.next_sibling[first + child])
      taken += args.summaries[first + child].own_share = shares.take(args.draft_tokens[first + child]);
    args.summaries[row].children_share = taken;
  }
  __syncthreads();
  sum_listed(shares, scratch);
}

// The children, in order, have the first shares of the first draw; beyond them, the second draws from the
// rest.
DEVICE u32 draw_token(const Verification &args, u32 root, u32 row, const double *draws) {
  const NodeSummary &summary = args.summaries[row];
  const Shares shares(args.pipeline, row, summary.best.value);
  const u64 point = point_of(draws[0], summary.children_share + shares.total());
  u64 reached = 0;
  for (i64 child = args.next_token[row]; child != NONE; child = args.next_sibling[root + child])
    if ((reached += args.summaries[root + child].own_share) > point)
      return args.draft_tokens[root + child];
  return shares.pick(draws[1]);
}

// Descends into the first child that drafted each chosen token. `first` is where its outputs begin.
DEVICE RowFault descend(const Verification &args, u32 root, u64 first) {
  if (!args.is_live(root))
    return args.states[root] == STATE_ENDED ? NOTHING_ALLOWED : BAD_TREE;
  u32 row = root;
  for (u64 slot = first; slot < first + args.levels; slot++) {
    if (args.pipeline.constraint.is_over_limit(row))
      return OVER_LIMIT;
    const Best best = args.summaries[row].best;
    if (best.fault)
      return best.fault;
    if (args.draws && !(is_draw(args.draws[2 * slot]) && is_draw(args.draws[2 * slot + 1])))
      return BAD_DRAW;
    const u32 token = args.draws ? draw_token(args, root, row, args.draws + 2 * slot) : best.token;
    i64 child = args.next_token[row];
    while (child != NONE && args.draft_tokens[root + child] != token)
      child = args.next_sibling[root + child];
    args.tokens[slot] = token;
    args.accepted[slot] = child;
    if (child == NONE || args.pipeline.constraint.is_eos(token))
      return ROW_SOUND;
    row = root + child;
  }
  return BAD_TREE;
}

// Writes `tokens`, `accepted` and `faults`. Grid: a thread a verification.
KERNEL(verify_accept, 128, Verification) {
  const u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x, first = index * args.levels;
  if (index >= (u64)args.trees * args.count)
    return;
  for (u32 level = 0; level < args.levels; level++)
    args.tokens[first + level] = args.accepted[first + level] = NONE;
  args.faults[index] = descend(args, index / args.count * args.nodes, first);
}
