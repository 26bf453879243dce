// Stacks of a grammar's states, and sets of them. Each is stored once, never changes, and is known by a
// number, so that copying where a sequence stands is copying a u32.
#pragma once
#include "prelude.cuh"

constexpr u32 MAX_DEPTH = 1024, MAX_STACKS = 64;
constexpr u32 NO_NUMBER = 0xffffffffu;

// The two ways to touch a word that other blocks, and other streams, may be writing.
#ifdef LOGITMUS_EMULATED
DEVICE u64 load_coherent(u64 *address) { return simt::shared_compare_and_swap(address, 0, 0); }
DEVICE u64 fill_if_empty(u64 *address, u64 value) { return simt::shared_compare_and_swap(address, 0, value); }
#else
DEVICE u64 load_coherent(u64 *address) { return *(volatile u64 *)address; }
DEVICE u64 fill_if_empty(u64 *address, u64 value) { return atomicCAS(address, 0ull, value); }
#endif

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

// A hash table that only grows. A slot holds 0, a Stack, or a set of several:
// | 1 | the number of its first stack 31 | the number of the others 32 |.
struct StackStore {
  static constexpr u64 IS_SET = 1ull << 63;
  static constexpr u32 MAX_PROBES = 256;

  u64 *slots; // [room]
  u32 room;
  u32 states; // a lower number is that state alone on a stack; the slots are numbered from here

  METHOD u64 entry(u32 number) const {
    return number < states ? Stack::of(1, number, 0).bits : load_coherent(slots + (number - states));
  }
  METHOD bool holds(u32 number) const { return number < states + room && entry(number); }

  // NO_NUMBER if there is no room for it.
  METHOD u32 store(u64 entry) const {
    u32 slot = __umul64hi((entry ^ entry >> 29) * 0x9e3779b97f4a7c15ull, room);
#pragma unroll 1
    for (u32 probe = 0; probe < min(room, MAX_PROBES); probe++) {
      u64 held = load_coherent(slots + slot);
      if (!held)
        held = fill_if_empty(slots + slot, entry);
      if (!held || held == entry)
        return states + slot;
      slot = slot + 1 < room ? slot + 1 : 0;
    }
    return NO_NUMBER;
  }

  METHOD u32 number(Stack stack) const { return stack.depth() == 1 ? stack.top() : store(stack.bits); }
  METHOD u32 number(Stacks set) const {
    const u32 first = number(set.first);
    return first == NO_NUMBER || set.others == NO_NUMBER ? first
                                                         : store(IS_SET | (u64)first << 32 | set.others);
  }

  METHOD Stacks set(u32 number) const {
    const u64 found = entry(number);
    return found & IS_SET ? Stacks{{entry((found ^ IS_SET) >> 32)}, (u32)found} : Stacks{{found}, NO_NUMBER};
  }
  METHOD Stacks without_first(Stacks of) const { return of.others == NO_NUMBER ? Stacks{} : set(of.others); }

  METHOD Stack popped(Stack stack) const { return {stack.depth() > 1 ? entry(stack.below()) : 0}; }
  // The empty stack if that passes a limit.
  METHOD Stack pushed(Stack stack, u32 top) const {
    const u32 below = stack.depth() < MAX_DEPTH ? number(stack) : NO_NUMBER;
    return below == NO_NUMBER ? Stack{0} : Stack::of(stack.depth() + 1, top, below);
  }
};

// A set that one thread is putting together.
struct NewStacks {
  Stacks set;
  u32 count = 0;

  METHOD bool is_over_limit() const { return count > MAX_STACKS; }
  METHOD void give_up() { count = MAX_STACKS + 1; }

  METHOD void add(const StackStore &store, Stack stack) {
    for (Stacks left = set; !left.is_empty(); left = store.without_first(left))
      if (left.first.bits == stack.bits)
        return;
    const u32 others = count ? store.number(set) : NO_NUMBER;
    if (count++ && others == NO_NUMBER)
      return give_up();
    set = {stack, others};
  }
};
