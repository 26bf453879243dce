// Stacks of a grammar's states, and sets of them. Each is stored once, never changes, and is known by a
// number, so that copying where a sequence stands is copying a u32.
#pragma once
#include "prelude.cuh"

constexpr u32 MAX_DEPTH = 1024, MAX_STACKS = 64, MAX_NEW_STACKS = 4096;
constexpr u32 NO_NUMBER = 0xffffffffu;

// The ways to touch a word that other blocks, and other streams, may be writing. No thread follows a number
// that it has not seen in its slot or been handed across a barrier, so none needs a fence.
#ifdef LOGITMUS_EMULATED
DEVICE u64 load_coherent(u64 *address) { return simt::shared_compare_and_swap(address, 0, 0); }
DEVICE u64 swap_if(u64 *address, u64 held, u64 value) {
  return simt::shared_compare_and_swap(address, held, value);
}
DEVICE void count_one(u64 *address) {
  for (u64 held = 0, found; (found = swap_if(address, held, held + 1)) != held;)
    held = found;
}
#else
DEVICE u64 load_coherent(u64 *address) { return *(volatile u64 *)address; }
DEVICE u64 swap_if(u64 *address, u64 held, u64 value) { return atomicCAS(address, held, value); }
DEVICE void count_one(u64 *address) { atomicAdd(address, 1ull); }
#endif

// Counts the entries that one token, or one mask, adds to the store.
struct Quota {
  u32 *of_block = nullptr; // for a mask, in shared memory
  u32 of_thread = 0;

  METHOD bool take() { return (of_block ? atomicAdd(of_block, 1u) : of_thread++) < MAX_NEW_STACKS; }
  METHOD void give_back() { of_block ? atomicAdd(of_block, ~0u) : of_thread--; }
};

// | 0 | depth 11 | top 20 | the number of the stack below 32 |. The empty stack is 0.
struct Stack {
  u64 bits;

  static METHOD Stack of(u32 depth, u32 top, u32 below) { return {(u64)(depth << 20 | top) << 32 | below}; }
  METHOD u32 depth() const { return bits >> 52; }
  METHOD u32 top() const { return bits >> 32 & 0xfffff; }
  METHOD u32 below() const { return bits; }
  METHOD Stack with_top(u32 top) const { return of(depth(), top, below()); }
};

// A set of stacks, as a list. Its first is in registers, so a lone stack is stored only to be numbered.
struct Stacks {
  Stack first = {0};
  u32 others = NO_NUMBER;

  METHOD bool is_empty() const { return !first.bits; }
};

// A hash table that only room.cu takes from. A slot holds 0, GAP, a Stack, or a set of several:
// | 1 | the number of its first stack 31 | the number of the others 32 |.
struct StackStore {
  static constexpr u64 IS_SET = 1ull << 63;
  static constexpr u64 GAP = 1; // free, but on the way to some entry
  static constexpr u32 MAX_PROBES = 256;

  u64 *slots; // [room], and then the number of entries
  u32 room;
  u32 states; // a lower number is that state alone on a stack; the slots are numbered from here

  METHOD u64 entry(u32 number) const {
    return number < states ? Stack::of(1, number, 0).bits : load_coherent(slots + (number - states));
  }
  METHOD bool holds(u32 number) const { return number < states + room && entry(number) > GAP; }

  METHOD u32 home(u64 entry) const { return __umul64hi((entry ^ entry >> 29) * 0x9e3779b97f4a7c15ull, room); }
  METHOD u32 wrapped(u32 slot) const { return slot < room ? slot : slot - room; }

  // NO_NUMBER if there is no room or no quota for it. It may lie beyond a gap, so the first turn only looks.
  // In the second, threads that store one entry try the same free slots in the same order, and so agree.
  METHOD u32 store(u64 entry, Quota &quota) const {
    const u32 first = home(entry), probes = min(room, MAX_PROBES);
#pragma unroll 1
    for (u32 probe = 0; probe < MAX_PROBES + probes;) {
      const u32 slot = wrapped(first + probe % MAX_PROBES);
      const bool is_absent = probe >= MAX_PROBES;
      u64 held = load_coherent(slots + slot);
      if (is_absent && held <= GAP) {
        if (!quota.take())
          break;
        // Meanwhile a free slot can only be filled.
        if ((held = swap_if(slots + slot, held, entry)) <= GAP) {
          count_one(slots + room);
          return states + slot;
        }
        quota.give_back();
      }
      if (held == entry)
        return states + slot;
      probe = !held || probe + 1 == probes ? MAX_PROBES : probe + 1;
    }
    return NO_NUMBER;
  }

  METHOD u32 number(Stack stack, Quota &quota) const {
    return stack.depth() == 1 ? stack.top() : store(stack.bits, quota);
  }
  METHOD u32 number(Stacks set, Quota &quota) const {
    const u32 first = number(set.first, quota);
    if (first == NO_NUMBER || set.others == NO_NUMBER)
      return first;
    return store(IS_SET | (u64)first << 32 | set.others, quota);
  }

  METHOD Stacks set(u32 number) const {
    const u64 found = entry(number);
    return found & IS_SET ? Stacks{{entry((found ^ IS_SET) >> 32)}, (u32)found} : Stacks{{found}, NO_NUMBER};
  }
  METHOD Stacks without_first(Stacks of) const { return of.others == NO_NUMBER ? Stacks{} : set(of.others); }

  METHOD Stack popped(Stack stack) const { return {stack.depth() > 1 ? entry(stack.below()) : 0}; }
  // The empty stack if that passes a limit.
  METHOD Stack pushed(Stack stack, u32 top, Quota &quota) const {
    const u32 below = stack.depth() < MAX_DEPTH ? number(stack, quota) : NO_NUMBER;
    return below == NO_NUMBER ? Stack{0} : Stack::of(stack.depth() + 1, top, below);
  }
};

// A set that one thread is putting together.
struct NewStacks {
  Stacks set;
  u32 count = 0;

  METHOD bool is_over_limit() const { return count > MAX_STACKS; }
  METHOD void give_up() { count = MAX_STACKS + 1; }

  METHOD void add(const StackStore &store, Stack stack, Quota &quota) {
    for (Stacks left = set; !left.is_empty(); left = store.without_first(left))
      if (left.first.bits == stack.bits)
        return;
    const u32 others = count ? store.number(set, quota) : NO_NUMBER;
    if (count++ && others == NO_NUMBER)
      return give_up();
    set = {stack, others};
  }
};
