// From the summaries to a short list that holds every candidate that can matter.
//
// Each lead stands for a different candidate at or above it, so nothing below the best `depth` leads matters.
// Every block finds that cut for itself, which takes no longer than one block would and saves a launch. It
// then reads again only those tiles of its beam that reach the cut: about one, on average.
#include "beam_row.cuh"
#include "block.cuh"
#include "shortlist.cuh"

constexpr u32 SHARED_ROOM = 2048;

struct Picking {
  SelectScratch select;
  Partials partials;
  u32 listed, tile_count, first_candidate;
  u64 tiles[MAX_TILES], keys[SHARED_ROOM];
};

// The whole block visits the lowest `count` tokens of a beam's node.
template <class Visit> DEVICE void for_lowest(const Beam &beam, Partials &partials, u32 count, Visit visit) {
  const Constraint &constraint = beam.beams.constraint;
  if (beam.gathers()) {
    BLOCK_FOR(edge, count)
      visit(constraint.tokens[beam.node.first_edge + edge]);
    return;
  }
  for (u32 word = threadIdx.x, seen = 0; seen < count; word += blockDim.x) {
    u32 bits = word < constraint.words ? constraint.ready_mask(beam.node)[word] : 0;
    u32 rank = seen + block_prefix_sum(partials, __popc(bits)) - __popc(bits);
    seen += block_sum(partials, __popc(bits));
    for (; bits && rank < count; bits &= bits - 1, rank++)
      visit(word * 32 + __ffs(bits) - 1);
  }
}

// Where the constraint wins a conflict, all that it allows a beam gets the value 0.
DEVICE void force_candidates(const Beam &beam, Partials &partials) {
  const Beams &beams = beam.beams;
  const u32 allowed = beams.constraint.allowed_count(beam.node);
  if (!allowed)
    return;
  const float sum =
      beam.sum - (beams.masks_before_softmax ? (float)ln_total((u64)allowed << ROW_BITS) : 0.0f);
  const SpecialTable table = beams.specials_of(beam.row);
  BLOCK_FOR(slot, table.size) {
    const Special special = table.slots[slot];
    if (special.traits & ENDS && beam.is_legal(special))
      beams.add_candidate(beam.prompt, beam.key(sum, special.token, special.traits));
  }
  // The sums are equal, so the lowest tokens rank first.
  const u32 stops = beams.rules.stop_sequences.count + beams.rules.stop_strings.last_token_count;
  for_lowest(beam, partials, min(beam.node.edges, beams.depth + stops), [&](u32 token) {
    if (!(table.find(token).traits & STOPS))
      beams.add_candidate(beam.prompt, beam.key(sum, token, 0));
  });
}

DEVICE bool has_any_candidate(const Beams &beams, Partials &partials, u32 prompt, u32 live) {
  bool found = false;
  BLOCK_FOR(slot, live)
    found |= beams.row_summaries[prompt * beams.width + slot].has_candidate;
  return block_any(partials, found);
}

// Eight tokens in a row, from `first`. Those that are not ordinary get the logit -inf.
DEVICE void reread(const Beam &beam, u32 first, u32 (&tokens)[OCTET], float (&logits)[OCTET]) {
  const u32 *ready = beam.beams.constraint.ready_mask(beam.node);
  const u32 word = beam.beams.ordinary_of(beam.row)[first / 32] & (ready ? ready[first / 32] : ~0u);
  beam.beams.logits.load_octet(beam.row, first, logits);
#pragma unroll
  for (u32 turn = 0; turn < OCTET; turn++) {
    tokens[turn] = first + turn;
    logits[turn] = word >> first % 32 & 1u << turn ? logits[turn] : MASKED;
  }
}

// Offers a beam's ordinary and special candidates. In a round, a thread takes eight of one and one of the
// other.
DEVICE void offer_candidates(const Beam &beam, RowSummary summary, const Picking &work, Shortlist &list) {
  const Beams &beams = beam.beams;
  const SpecialTable table = beams.specials_of(beam.row);
  constexpr u32 PER_TILE = TILE / OCTET;
  const u32 octets =
      divide_up(beam.gathers() ? beam.node.edges : work.tile_count * min(TILE, beams.logits.vocab), OCTET);
  for (u32 first = 0; first < max(octets, table.size); first += blockDim.x) {
    const u32 index = first + threadIdx.x;
    u64 keys[OCTET + 1] = {};
    if (index < table.size) {
      const Special special = table.slots[index];
      const u64 key = beam.special_key(summary, special);
      if (!(special.traits & ENDS))
        keys[OCTET] = key;
      else if (key >= (beams.all_finishers ? LOWEST_KEY : list.cut))
        beams.add_candidate(beam.prompt, key);
    }
    const u32 edge = first * OCTET + threadIdx.x;
    if (beam.gathers() ? edge < beam.node.edges
                       : index < octets && work.tiles[index / PER_TILE] >= list.cut) {
      u32 tokens[OCTET];
      float values[OCTET];
      if (beam.gathers())
        beam.gather(edge, tokens, values);
      else
        reread(beam, link_of(work.tiles[index / PER_TILE]).token() + index % PER_TILE * OCTET, tokens,
               values);
      beam.extend(summary, values);
#pragma unroll
      for (u32 turn = 0; turn < OCTET; turn++)
        keys[turn] = beam.key(values[turn], tokens[turn], 0);
    }
    list.offer(keys);
  }
}

// Lists `candidates`. Grid: a block a row, with a thread for each tile at least.
KERNEL(beam_pick, 1024, Beams) {
  __shared__ Picking work;
  const Beam beam(args, blockIdx.x);
  const u32 live = args.live[beam.prompt];
  if (beam.slot >= live || args.searches[beam.prompt].fault)
    return;
  if (args.constraint_wins && !has_any_candidate(args, work.partials, beam.prompt, live))
    return force_candidates(beam, work.partials);
  const RowSummary summary = args.row_summaries[beam.row];
  const bool has_tile = threadIdx.x < args.tiles && !beam.gathers();
  const float tile_best =
      has_tile ? args.tile_summaries[(u64)beam.row * args.tiles + threadIdx.x].best_ordinary : MASKED;

  if (threadIdx.x == 0)
    work.listed = work.tile_count = 0;
  const u64 *leads = args.leads + (u64)beam.prompt * args.lead_slots;
  const u64 cut = block_cut(
      work.select, live * args.leads_per_row(live), args.depth, [=](u32 index) { return leads[index]; },
      args.depth / 8);
  __syncthreads();
  // Keyed as if its first token were its best, a tile holds no candidate above its key.
  const u64 ceiling = beam.ordinary_key(summary, tile_best, threadIdx.x * TILE);
  if (ceiling >= cut)
    work.tiles[atomicAdd(&work.tile_count, 1u)] = ceiling;
  __syncthreads();

  // A flat row has more candidates above the cut than memory could hold for every beam.
  const u32 room = args.long_lists ? 2 * args.depth : SHARED_ROOM;
  u64 *keys = args.long_lists ? args.long_lists + (u64)beam.row * room : work.keys;
  Shortlist list = {work.select, work.listed, keys, room, args.depth, cut};
  offer_candidates(beam, summary, work, list);
  list.trim();
  if (!list.count)
    return;
  if (threadIdx.x == 0)
    work.first_candidate = atomicAdd(&args.searches[beam.prompt].candidates, list.count);
  __syncthreads();
  BLOCK_FOR(index, list.count)
    args.candidates_of(beam.prompt)[work.first_candidate + index] = keys[index];
}
