// Draft-tree traversal for a batch of trees: one kernel finds each node's state, and one writes the rows.
#include "ban.cuh"
#include "grammar.cuh"

enum NodeStatus : u32 { LIVE, REJECTED, EOS, CUT_OFF, UNREACHABLE, MALFORMED, OVER_LIMIT };
// Of several faults in one tree, the last listed is reported.
enum TreeFault : u32 {
  SOUND,
  CYCLE,
  LINKED_TWICE,
  LINK_TO_ROOT,
  LINK_OUT_OF_RANGE,
  ROOT_HAS_SIBLING,
  BAD_ROOT_STATE,
  NODE_OVER_LIMIT // only in a sound tree, whose other nodes are right
};
enum DeadRow : u32 { ZEROS, ONES, EOS_ONLY, UNWRITTEN };

constexpr u32 NO_PARENT = 0xffffffffu;

struct Visit {
  u32 node, parent;
};

struct Walk {
  Language language;
  const i64 *next_token, *next_sibling, *draft_tokens; // [trees][nodes]
  const u32 *root_states;                              // [trees]
  u32 *statuses, *states;                              // [trees][nodes], out
  u32 *faults;                                         // [trees], out
  u32 *links;                                          // [trees][nodes]: links to each, then its parent
  Visit *queue;                                        // [trees][nodes], scratch
  u64 nodes;
};

DEVICE u32 count_link(i64 target, u32 nodes, u32 *links) {
  if (target == -1)
    return SOUND;
  if (target < 0 || target >= nodes)
    return LINK_OUT_OF_RANGE;
  if (target == 0)
    return LINK_TO_ROOT;
  return atomicAdd(&links[target], 1u) ? LINKED_TWICE : SOUND;
}

// A walk is a chain of loads that wait for each other, so a tree of up to this size is walked in shared
// memory.
constexpr u32 STAGED_NODES = 256;
struct StagedTree {
  i64 next_token[STAGED_NODES], next_sibling[STAGED_NODES], draft_tokens[STAGED_NODES];
  u32 statuses[STAGED_NODES], states[STAGED_NODES], links[STAGED_NODES];
  Visit queue[STAGED_NODES];
};

// Checks a tree, and visits it level by level. Grid: a block a tree.
KERNEL(tree_walk, 256, Walk) {
  __shared__ u32 fault, queued, is_over_limit;
  __shared__ StagedTree staged;
  const u32 nodes = args.nodes, root_state = args.root_states[blockIdx.x];
  const u64 first = blockIdx.x * args.nodes;
  const bool is_staged = nodes <= STAGED_NODES;
  const i64 *next_token = is_staged ? staged.next_token : args.next_token + first;
  const i64 *next_sibling = is_staged ? staged.next_sibling : args.next_sibling + first;
  const i64 *draft_tokens = is_staged ? staged.draft_tokens : args.draft_tokens + first;
  u32 *statuses = is_staged ? staged.statuses : args.statuses + first;
  u32 *states = is_staged ? staged.states : args.states + first;
  u32 *links = is_staged ? staged.links : args.links + first;
  Visit *queue = is_staged ? staged.queue : args.queue + first;

  BLOCK_FOR(node, nodes) {
    if (is_staged) {
      staged.next_token[node] = args.next_token[first + node];
      staged.next_sibling[node] = args.next_sibling[first + node];
      staged.draft_tokens[node] = args.draft_tokens[first + node];
    }
    links[node] = 0;
  }
  if (threadIdx.x == 0) {
    const bool root_is_known = args.language.is_live(root_state) || root_state == STATE_ENDED ||
                               args.language.is_over_limit(root_state);
    fault = !root_is_known ? BAD_ROOT_STATE : nodes && next_sibling[0] != -1 ? ROOT_HAS_SIBLING : SOUND;
    queued = is_over_limit = 0;
  }
  __syncthreads();
  BLOCK_FOR(node, nodes) {
    const u32 found =
        max(count_link(next_token[node], nodes, links), count_link(next_sibling[node], nodes, links));
    if (found)
      atomicMax(&fault, found);
  }
  __syncthreads();

  // With at most one link to each node, a walk from the unlinked ones meets no node twice, and misses
  // exactly those in or below a cycle.
  const auto enqueue_with_siblings = [&](i64 node, u32 parent) {
    for (; node != -1; node = next_sibling[node])
      queue[atomicAdd(&queued, 1u)] = {(u32)node, parent};
  };
  if (!fault)
    BLOCK_FOR(node, nodes)
      if (!links[node])
        enqueue_with_siblings(node, NO_PARENT);

  u32 visited = 0;
  for (;;) {
    __syncthreads();
    const u32 level_end = queued;
    if (level_end == visited)
      break;
    __syncthreads();
    BLOCK_FOR(index, level_end - visited) {
      const auto [node, parent] = queue[visited + index];
      const u32 above = node == 0 ? LIVE : parent == NO_PARENT ? UNREACHABLE : statuses[parent];
      u32 status = above == UNREACHABLE ? UNREACHABLE : CUT_OFF, state = STATE_REJECTED;
      if (above == LIVE || above == OVER_LIMIT) {
        state = node == 0 ? root_state : args.language.follow(states[parent], draft_tokens[node]);
        status = state == STATE_ENDED ? EOS : state == STATE_REJECTED ? REJECTED : LIVE;
      }
      if (state == STATE_OVER_LIMIT) {
        status = OVER_LIMIT;
        atomicOr(&is_over_limit, 1u);
      }
      statuses[node] = status;
      states[node] = state;
      links[node] = parent;
      enqueue_with_siblings(next_token[node], node);
    }
    visited = level_end;
  }

  const u32 verdict = fault ? fault : visited < nodes ? CYCLE : SOUND;
  if (threadIdx.x == 0)
    args.faults[blockIdx.x] = verdict ? verdict : is_over_limit ? NODE_OVER_LIMIT : SOUND;
  BLOCK_FOR(node, nodes) {
    args.statuses[first + node] = verdict ? MALFORMED : statuses[node];
    args.states[first + node] = verdict ? STATE_REJECTED : states[node];
    args.links[first + node] = links[node];
  }
}

struct Rows {
  Language language;
  u32 *statuses;     // [rows]; it and `faults` change only where a mask passes a limit
  const u32 *states; // [rows]
  u32 *faults;       // [rows / nodes]
  u32 *masks; // [rows][mask_stride]: out of tree_masks; scratch or null for tree_mask_logits
  u64 mask_stride;
  Logits logits; // [rows][vocab], changed by tree_mask_logits
  DeadRow rejected_row, eos_row, cut_off_row;
  u32 nodes;
};

// The whole block writes its node's mask, or returns false if the row is to be left as it is.
DEVICE bool write_row(const Rows &args, u32 *mask) {
  const Constraint &constraint = args.language.table;
  const u32 status = args.statuses[blockIdx.x], state = args.states[blockIdx.x];
  if (status == LIVE) {
    if (!args.language.write_mask(state, mask) && threadIdx.x == 0) {
      args.statuses[blockIdx.x] = OVER_LIMIT;
      atomicExch(&args.faults[blockIdx.x / args.nodes], NODE_OVER_LIMIT);
    }
    return true;
  }
  const DeadRow row = status == MALFORMED || status == OVER_LIMIT ? ZEROS
                      : status == REJECTED                        ? args.rejected_row
                      : status == EOS                             ? args.eos_row
                                                                  : args.cut_off_row;
  if (row == UNWRITTEN)
    return false;
  const u32 filled = row == ONES ? constraint.vocab / 32 : constraint.words;
  write_words(mask, filled, nullptr, row == ONES ? ~0u : 0);
  if (threadIdx.x == 0 && filled < constraint.words)
    mask[filled] = (1u << constraint.vocab % 32) - 1;
  if (row == EOS_ONLY) {
    __syncthreads();
    constraint.mark(constraint.eos, constraint.eos_count, mask);
  }
  return true;
}

// Grid: a block a node.
KERNEL(tree_masks, 512, Rows) { write_row(args, args.masks + blockIdx.x * args.mask_stride); }

DEVICE void ban_by_mask(const Rows &args, u32 *mask) {
  if (!write_row(args, mask))
    return;
  __syncthreads();
  ban_absent(args.logits, blockIdx.x, 0, args.logits.vocab, [=](u32 word) { return mask[word]; });
}

// Sets each token that a node's mask lacks to -inf. A mask that fits shared memory never leaves it.
// Grid: a block a node.
KERNEL(tree_mask_logits, 1024, Rows) {
  alignas(16) __shared__ u32 mask[SHARED_WORDS];
  if (args.masks)
    ban_by_mask(args, args.masks + blockIdx.x * args.mask_stride);
  else
    ban_by_mask(args, mask);
}

struct Accept {
  Language language;
  u32 *states;       // [sequences], in and out
  const i64 *tokens; // [sequences][length]; a -1 is skipped
  u32 sequences, length;
};

// Advances each state over its tokens. Grid: a thread a sequence.
KERNEL(constraint_accept, 256, Accept) {
  const u64 sequence = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (sequence >= args.sequences)
    return;
  u32 state = args.states[sequence];
  for (u32 position = 0; position < args.length; position++) {
    const i64 token = args.tokens[sequence * args.length + position];
    state = token == -1 ? state : args.language.follow(state, token);
  }
  args.states[sequence] = state;
}
