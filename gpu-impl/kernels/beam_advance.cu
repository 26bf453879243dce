// The end of a beam step: the finished pool, the next live beams, the stop test and the histories.
// A block takes one prompt, and thread i its slot i, so a block has at least `width` threads.
#include "beam.cuh"
#include "block.cuh"

struct Workspace {
  SelectScratch select;
  Partials partials;
  u64 next[MAX_WIDTH], finishing[2 * MAX_WIDTH], ranking[MAX_WIDTH];
};

DEVICE float score(const Beams &beams, u32 prompt, float sum, u32 generated, Finish finish) {
  const u32 with_prompt = beams.prompts[prompt].length + generated - (finish == FINISH_EOS);
  return normalise(sum, beams.divisors[beams.length_with_prompt ? with_prompt : generated]);
}

// Offers candidates, best first, to a pool of `size` entries, and returns its new size. Ends with a barrier.
DEVICE u32 admit(const Beams &beams, Workspace &work, u32 step, u32 size, const u64 *offered, u32 count) {
  const u32 prompt = blockIdx.x;
  Finished *pool = beams.pool + prompt * beams.width;
  const auto entry = [&](u32 index) {
    if (index < size)
      return pool[index];
    const u64 key = offered[index - size];
    const Finish finish = finish_of(key) == GOES_ON ? FINISH_LENGTH : finish_of(key);
    return Finished{score(beams, prompt, sum_of(key), step, finish), sum_of(key), step, link_of(key), finish};
  };
  // Of equal scores, the earlier entry wins.
  const auto key_at = [&](u32 index) { return (u64)ordered_bits(entry(index).score) << 32 | ~index; };
  const u32 kept = block_best(work.select, size + count, beams.width, key_at, work.ranking);
  Finished mine = {};
  if (threadIdx.x < kept)
    mine = entry(~(u32)work.ranking[threadIdx.x]);
  __syncthreads();
  if (threadIdx.x < kept)
    pool[threadIdx.x] = mine;
  __syncthreads();
  return kept;
}

// Puts the candidates that may enter the pool in `work.finishing`, best first, and returns their number.
DEVICE u32 find_finishing(const Beams &beams, Workspace &work, const u64 *keys, u32 count, u64 considered) {
  // EOS may change the length in a score, so the pool's best k lie among the best k of either sort.
  u64 eos_cut, other_cut;
  if (beams.all_finishers) {
    const auto cut = [&](bool is_eos) {
      return max(considered, block_cut(work.select, count, beams.width, [=](u32 index) {
                   const Finish finish = finish_of(keys[index]);
                   return finish != GOES_ON && (finish == FINISH_EOS) == is_eos ? keys[index] : 0;
                 }));
    };
    eos_cut = cut(true);
    other_cut = cut(false);
  } else {
    eos_cut = other_cut = block_cut(work.select, count, beams.width, [=](u32 index) { return keys[index]; });
  }
  const auto finishing = [=](u32 index) {
    const u64 key = keys[index];
    return finish_of(key) != GOES_ON && key >= (finish_of(key) == FINISH_EOS ? eos_cut : other_cut) ? key : 0;
  };
  const u32 found = block_gather(work.select, count, LOWEST_KEY, finishing, work.finishing);
  block_sort(work.finishing, found);
  return found;
}

// The stop test, for a step that leaves some beam live.
DEVICE bool stops_early(const Beams &beams, const Workspace &work, u32 step, u32 pool_size, u64 leader,
                        bool leader_has_ended) {
  const u32 prompt = blockIdx.x;
  if (beams.stop_test == LEADER_HAS_ENDED)
    return leader_has_ended && pool_size >= beams.returned;
  if (beams.stop_test == NEVER || pool_size < beams.width)
    return false;
  if (beams.stop_test == POOL_IS_FULL)
    return true;
  const u32 length = beams.stop_test == BEST_LIVE_AT_CAP ? beams.max_steps : step;
  const float best = beams.stop_test == BEST_CANDIDATE
                         ? score(beams, prompt, sum_of(leader), step, FINISH_EOS)
                         : score(beams, prompt, sum_of(work.next[0]), length, FINISH_LENGTH);
  return best <= beams.pool[prompt * beams.width + beams.width - 1].score;
}

// Makes the first `live` of `work.next` the beams. Any other slot is its own parent, with token 0.
DEVICE void publish(const Beams &beams, const Workspace &work, u32 step, u32 live) {
  const u32 prompt = blockIdx.x, slot = threadIdx.x, first_row = prompt * beams.width, row = first_row + slot;
  const Link link = slot < live ? link_of(work.next[slot]) : Link{slot << TOKEN_BITS};
  const Constraint &constraint = beams.constraint;
  const bool follows = slot < live && constraint.exists() && !constraint.is_by_row;
  Node node = {};
  if (follows)
    node = constraint.node(
        constraint.targets[constraint.edge_of(beams.nodes[first_row + link.parent()], link.token())]);
  __syncthreads();
  if (follows)
    beams.nodes[row] = node;
  if (slot < beams.width) {
    beams.tokens[row] = link.token();
    beams.parents[row] = first_row + link.parent();
    beams.sums[row] = slot < live ? sum_of(work.next[slot]) : MASKED;
    beams.histories[(u64)row * beams.max_steps + step - 1] = link.token();
    beams.lattice[(u64)(step - 1) * beams.rows() + row] = link;
  }
  if (slot == 0) {
    beams.steps[prompt] = step;
    beams.live[prompt] = live;
  }
}

// Copies this block's share of the first `positions` of `histories` and `indirection` from each next beam's
// parent. The block reads a position for every beam before it writes it, so no second buffer is needed.
DEVICE void reorder(const Beams &beams, const Workspace &work, u32 positions, u32 live) {
  constexpr u32 TURNS = 8;
  const u32 span = beams.reorder_span, first_slot = threadIdx.x / span, slots_per_turn = blockDim.x / span;
  const u64 first_row = blockIdx.x * beams.width;
  for (u32 first = blockIdx.y * span; first < positions; first += gridDim.y * span) {
    const u32 position = first + threadIdx.x % span, slots = position < positions ? live : 0;
    u32 tokens[TURNS], holders[TURNS];
#pragma unroll
    for (u32 turn = 0; turn < TURNS; turn++)
      if (const u32 slot = first_slot + turn * slots_per_turn; slot < slots) {
        const u64 from = (first_row + link_of(work.next[slot]).parent()) * beams.max_steps + position;
        tokens[turn] = beams.histories[from];
        holders[turn] = beams.indirection[from];
      }
    __syncthreads();
#pragma unroll
    for (u32 turn = 0; turn < TURNS; turn++)
      if (const u32 slot = first_slot + turn * slots_per_turn; slot < slots) {
        const u64 to = (first_row + slot) * beams.max_steps + position;
        beams.histories[to] = tokens[turn];
        beams.indirection[to] = holders[turn];
      }
  }
}

// Fills the pool, makes the stop test and publishes the next beams, of which `work.next` holds `live`.
DEVICE void conclude(const Beams &beams, Workspace &work, u32 live, bool has_endings, u64 considered) {
  Search &search = beams.searches[blockIdx.x];
  const u64 *keys = beams.candidates_of(blockIdx.x);
  const u32 step = search.step, count = search.candidates;
  u32 pool_size = search.pool_size;
  u64 leader = live ? work.next[0] : 0;
  if (has_endings) {
    BLOCK_FOR(index, count)
      leader = max(leader, keys[index]);
    leader = block_max(work.partials, leader);
    if (const u32 finishing = find_finishing(beams, work, keys, count, considered))
      pool_size = admit(beams, work, step, pool_size, work.finishing, finishing);
  }
  const bool leader_has_ended = search.leader_has_ended || finish_of(leader) != GOES_ON;

  if (live && stops_early(beams, work, step, pool_size, leader, leader_has_ended))
    live = 0;
  if (live && step == beams.max_steps) {
    pool_size = admit(beams, work, step, pool_size, work.next, live);
    live = 0;
  }
  publish(beams, work, step, live);
  if (threadIdx.x == 0) {
    search.pool_size = pool_size;
    search.leader_has_ended = leader_has_ended;
  }
}

// Grid: a prompt along x, and any number of blocks along y. The first concludes the step. The others find the
// same next beams for themselves, so that long histories are moved by many blocks, yet with no further
// launch.
KERNEL(beam_advance, MAX_WIDTH, Beams) {
  __shared__ Workspace work;
  const Search &search = args.searches[blockIdx.x];
  const u32 step = search.step, count = search.candidates, fault = search.fault;
  const bool concludes = blockIdx.y == 0;
  if (!step || (!concludes && (fault || blockIdx.y * args.reorder_span >= step - 1)))
    return;
  if (fault)
    return publish(args, work, step, 0);

  const u64 *keys = args.candidates_of(blockIdx.x);
  bool has_endings = false;
  BLOCK_FOR(index, count)
    has_endings |= finish_of(keys[index]) != GOES_ON;
  has_endings = block_any(work.partials, has_endings);
  // Without endings, the next beams are the first k, and so within any cut.
  const u64 considered =
      has_endings ? block_cut(work.select, count, args.considered, [=](u32 index) { return keys[index]; })
                  : LOWEST_KEY;
  const auto going_on = [=](u32 index) {
    return finish_of(keys[index]) == GOES_ON && keys[index] >= considered ? keys[index] : 0;
  };
  const u32 live = block_best(work.select, count, args.width, going_on, work.next);
  if (concludes)
    conclude(args, work, live, has_endings, considered);
  reorder(args, work, step - 1, live);
}
