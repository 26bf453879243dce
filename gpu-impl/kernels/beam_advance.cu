// The end of a beam step: the finished pool, the next live beams and the stop test.
// One block takes one prompt, and thread i its slot i, so a block has at least `width` threads.
#include "beam.cuh"

struct Workspace {
  SelectScratch select;
  u64 leader;
  u32 endings;
  u64 next[MAX_WIDTH], finishing[2 * MAX_WIDTH], ranking[MAX_WIDTH];
};

// Where the constraint wins a conflict, all that it allows one beam gets the value 0.
DEVICE void force_candidates(const Beams &beams, u32 prompt, u32 slot) {
  const Constraint &constraint = beams.constraint;
  const u32 row = prompt * beams.width + slot, state = beams.states[row],
            allowed = constraint.allowed_count(state);
  if (!allowed)
    return;
  const float sum =
      beams.sums[row] - (beams.masks_before_softmax ? (float)ln_total((u64)allowed << ROW_BITS) : 0.0f);
  const auto add = [&](u32 token, u32 traits) {
    beams.add_candidate(prompt, candidate_key(sum, slot, token, beams.finish(prompt, traits)));
  };
  const SpecialTable table = beams.specials_of(row);
  for (u32 index = 0; index < table.size; index++) {
    const Special special = table.slots[index];
    if (special.traits & (IS_EOS | STOPS) && constraint.follow(state, special.token) != STATE_REJECTED)
      add(special.token, special.traits);
  }
  // The sums are equal, so the lowest tokens rank first.
  u32 added = 0;
  for (u32 edge = constraint.first_edge[state];
       edge < constraint.first_edge[state + 1] && added < beams.depth; edge++)
    if (!(table.traits(constraint.tokens[edge]) & STOPS)) {
      add(constraint.tokens[edge], 0);
      added++;
    }
}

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
DEVICE bool stops_early(const Beams &beams, const Workspace &work, u32 step, u32 pool_size,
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
                         ? score(beams, prompt, sum_of(work.leader), step, FINISH_EOS)
                         : score(beams, prompt, sum_of(work.next[0]), length, FINISH_LENGTH);
  return best <= beams.pool[prompt * beams.width + beams.width - 1].score;
}

// Makes the first `live` of `work.next` the beams. Any other slot is its own parent, with token 0.
DEVICE void publish(const Beams &beams, const Workspace &work, u32 step, u32 live) {
  const u32 prompt = blockIdx.x, slot = threadIdx.x, first_row = prompt * beams.width, row = first_row + slot;
  const Link link = slot < live ? link_of(work.next[slot]) : Link{slot << TOKEN_BITS};
  const bool constrained = slot < live && beams.constraint.exists();
  const u32 state =
      constrained ? beams.constraint.follow(beams.states[first_row + link.parent()], link.token()) : 0;
  __syncthreads();
  if (slot < beams.width) {
    beams.tokens[row] = link.token();
    beams.parents[row] = first_row + link.parent();
    beams.sums[row] = slot < live ? sum_of(work.next[slot]) : MASKED;
    beams.states[row] = state;
    beams.histories[(u64)row * beams.max_steps + step - 1] = link.token();
    beams.lattice[(u64)(step - 1) * beams.rows() + row] = link;
  }
  if (slot == 0) {
    beams.steps[prompt] = step;
    beams.live[prompt] = live;
  }
}

// Grid: a block a prompt.
KERNEL(beam_advance, MAX_WIDTH, Beams) {
  __shared__ Workspace work;
  const u32 prompt = blockIdx.x, parents = args.live[prompt], step = args.steps[prompt] + 1;
  Search &search = args.searches[prompt];
  if (!parents)
    return;
  if (search.fault)
    return publish(args, work, step, 0);

  u32 count = search.candidates, pool_size = search.pool_size;
  bool leader_has_ended = search.leader_has_ended;
  if (threadIdx.x == 0) {
    work.leader = 0;
    work.endings = 0;
  }
  __syncthreads();
  if (!count && args.constraint_wins) {
    if (threadIdx.x < parents)
      force_candidates(args, prompt, threadIdx.x);
    __syncthreads();
    count = search.candidates;
  }

  const u64 *keys = args.candidates + (u64)prompt * args.max_candidates;
  u64 leader = 0;
  u32 endings = 0;
  BLOCK_FOR(index, count) {
    leader = max(leader, keys[index]);
    endings += finish_of(keys[index]) != GOES_ON;
  }
  if (leader)
    atomicMax(&work.leader, leader);
  if (endings)
    atomicAdd(&work.endings, endings);
  __syncthreads();
  leader_has_ended |= finish_of(work.leader) != GOES_ON;

  // Without endings, the next beams are the first k, and so within any cut.
  u64 considered = LOWEST_KEY;
  if (work.endings) {
    considered = block_cut(work.select, count, args.considered, [=](u32 index) { return keys[index]; });
    if (const u32 finishing = find_finishing(args, work, keys, count, considered))
      pool_size = admit(args, work, step, pool_size, work.finishing, finishing);
  }
  const auto going_on = [=](u32 index) {
    return finish_of(keys[index]) == GOES_ON && keys[index] >= considered ? keys[index] : 0;
  };
  u32 live = block_best(work.select, count, args.width, going_on, work.next);

  if (live && stops_early(args, work, step, pool_size, leader_has_ended))
    live = 0;
  if (live && step == args.max_steps) {
    pool_size = admit(args, work, step, pool_size, work.next, live);
    live = 0;
  }
  publish(args, work, step, live);
  if (threadIdx.x == 0) {
    search.pool_size = pool_size;
    search.leader_has_ended = leader_has_ended;
  }
}
