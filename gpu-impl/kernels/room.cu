// Frees the stacks that no live state leads to. The others stay in their slots, and so keep their numbers.
#include "block.cuh"
#include "stacks.cuh"

// A slot has two bits: whether its entry stays, and whether the search for one that stays passes over it.
constexpr u32 STAYS = 1, IS_PASSED = 2, SLOTS_A_WORD = 16;

struct Collection {
  StackStore store;
  u32 *marks;        // [room / SLOTS_A_WORD]; all 0 between collections
  const u32 *states; // [count], for room_mark
  u64 count;

  // Returns whether it had the mark already.
  METHOD bool mark(u32 slot, u32 bit) const {
    bit <<= slot % SLOTS_A_WORD * 2;
    return atomicOr(&marks[slot / SLOTS_A_WORD], bit) & bit;
  }

  // Returns the entry if this thread is the first to keep it, and so must keep what it leads to. Else 0.
  METHOD u64 keep(u32 number) const {
    if (number < store.states || mark(number - store.states, STAYS))
      return 0;
    const u64 entry = store.entry(number);
    for (u32 slot = store.home(entry); slot != number - store.states; slot = store.wrapped(slot + 1))
      mark(slot, IS_PASSED);
    return entry;
  }

  METHOD void keep_below(u64 stack) const {
    while (stack)
      stack = keep(Stack{stack}.below());
  }
};

// Any value is safe as a state. Grid: a thread a state.
KERNEL(room_mark, 256, Collection) {
  const u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= args.count || !args.store.holds(args.states[index]))
    return;
  u64 entry = args.keep(args.states[index]);
  for (; entry & StackStore::IS_SET; entry = args.keep((u32)entry))
    args.keep_below(args.keep((entry ^ StackStore::IS_SET) >> 32));
  args.keep_below(entry);
}

// Grid: a thread a slot.
KERNEL(room_sweep, 256, Collection) {
  __shared__ Partials partials;
  const StackStore &store = args.store;
  const u32 slot = blockIdx.x * blockDim.x + threadIdx.x;
  const u32 marks = slot < store.room ? args.marks[slot / SLOTS_A_WORD] >> slot % SLOTS_A_WORD * 2 : STAYS;
  __syncwarp();
  if (slot < store.room && slot % SLOTS_A_WORD == 0)
    args.marks[slot / SLOTS_A_WORD] = 0;
  bool is_freed = false;
  if (!(marks & STAYS)) {
    is_freed = store.slots[slot] > StackStore::GAP;
    store.slots[slot] = marks & IS_PASSED ? StackStore::GAP : 0;
  }
  const u64 freed = block_sum(partials, is_freed);
  if (threadIdx.x == 0 && freed)
    atomicAdd(store.slots + store.room, -freed);
}
