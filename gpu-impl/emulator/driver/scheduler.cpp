// Runs a launch on the calling thread: one block at a time, and a fiber for each CUDA thread.
// Blocks, warps and lanes take their turns in an order drawn from the seed, and each warp runs as far
// ahead of the others as its barriers let it.
#include "fiber.h"
#include "runtime.h"
#include <atomic>
#include <cstring>
#include <memory>
#include <numeric>

namespace simt {
namespace {
enum class Waiting { FOR_WARP, FOR_WARP_AND_MEMORY, FOR_BLOCK, EXITED };

struct Fiber {
  Context context;
  Waiting waiting;
  const char *site;
};

struct Warp {
  uint64_t offered[WARP], received[WARP];
  uint32_t votes;
};

// No power of two, or the tops of all stacks would share a cache set.
constexpr size_t STACK_BYTES = 32 * 1024 + 320;

struct alignas(REGION_BYTES) Machine {
  Running running; // first, for place()
  Context scheduler;
  Fiber fibers[MAX_THREADS];
  unsigned lanes_left, odd_stride; // of the warp whose lanes are taking their turns
  uint64_t random;
  Status status;
  std::string cause;
  struct {
    alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
    Warp warps[MAX_THREADS / WARP];
  } unchecked;

  unsigned below(unsigned bound) {
    random = random * 6364136223846793005ull + 1442695040888963407ull;
    return (random >> 32) * bound >> 32;
  }
  void permute(unsigned *order, unsigned count) {
    std::iota(order, order + count, 0u);
    for (; count > 1; count--)
      std::swap(order[count - 1], order[below(count)]);
  }
  void run_warp(unsigned warp);
  void run_block();
  void diverged(const char *what, unsigned first, unsigned other);
};

static_assert(sizeof(Machine) == REGION_BYTES, "the stacks must fit one region");

thread_local Machine *active;

// Only a fiber may call it.
Machine &own_machine() { return *reinterpret_cast<Machine *>(place()); }

void wait(Machine &machine, Waiting waiting, const char *site) {
  Fiber &fiber = machine.fibers[machine.running.thread];
  fiber.waiting = waiting;
  fiber.site = site;
  // Lanes hand over directly: half the switches, and the CPU predicts the returns of lanes in step.
  if (--machine.lanes_left == 0 || machine.status)
    return simt_switch(&fiber.context, &machine.scheduler);
  unsigned &thread = machine.running.thread;
  thread = thread / WARP * WARP + (thread + machine.odd_stride) % WARP;
  simt_switch(&fiber.context, &machine.fibers[thread].context);
}

void fiber_main() {
  Machine &machine = own_machine();
  const Launch &launch = *machine.running.launch;
  launch.kernel->run(launch.argument.data());
  wait(machine, Waiting::EXITED, "the kernel's end");
}

bool together(const Fiber &first, const Fiber &other) {
  return first.waiting == other.waiting && (first.site == other.site || !strcmp(first.site, other.site));
}

void Machine::diverged(const char *what, unsigned first, unsigned other) {
  running.thread = other;
  status = LAUNCH_FAILED;
  cause = format("divergent %s: it is at %s while thread %u is at %s", what, fibers[other].site, first,
                 fibers[first].site);
}

// Until all its lanes have exited or wait for the block.
void Machine::run_warp(unsigned warp) {
  const unsigned first = warp * WARP;
  Warp &values = unchecked.warps[warp];
  for (;;) {
    running.thread = first + below(WARP);
    odd_stride = below(WARP) | 1;
    lanes_left = WARP;
    simt_switch(&scheduler, &fibers[running.thread].context);
    if (status)
      return;
    const Waiting waiting = fibers[first].waiting;
    for (unsigned thread = first + 1; thread < first + WARP; thread++)
      if (!together(fibers[first], fibers[thread])) {
        bool barrier = waiting >= Waiting::FOR_BLOCK && fibers[thread].waiting >= Waiting::FOR_BLOCK;
        return diverged(barrier ? "barrier" : "warp operation", first, thread);
      }
    if (waiting >= Waiting::FOR_BLOCK)
      return;
    // A shuffle or a vote does not order memory; only __syncwarp does.
    if (waiting == Waiting::FOR_WARP_AND_MEMORY)
      running.clock.warp_synced[warp] = ++running.clock.now;
    values.votes = 0;
    for (unsigned lane = 0; lane < WARP; lane++) {
      values.received[lane] = values.offered[lane];
      values.votes |= uint32_t(values.offered[lane] & 1) << lane;
    }
  }
}

void Machine::run_block() {
  const unsigned threads = running.launch->threads, warps = threads / WARP;
  for (unsigned thread = 0; thread < threads; thread++)
    start_context(&fibers[thread].context, unchecked.stacks[thread], STACK_BYTES, fiber_main);
  running.clock.block_began = ++running.clock.now;
  do {
    running.clock.block_synced = ++running.clock.now;
    unsigned order[MAX_THREADS / WARP];
    permute(order, warps);
    for (unsigned turn = 0; turn < warps && !status; turn++)
      run_warp(order[turn]);
    for (unsigned thread = WARP; thread < threads && !status; thread += WARP)
      if (!together(fibers[0], fibers[thread]))
        diverged("barrier", 0, thread);
  } while (!status && fibers[0].waiting != Waiting::EXITED);
}

Warp &offer_to_warp(unsigned lanes, uint64_t offer, const char *site) {
  if (lanes != ~0u)
    fault(NOT_SUPPORTED, format("only operations of a whole warp are emulated, at %s", site));
  Machine &machine = own_machine();
  Warp &warp = machine.unchecked.warps[machine.running.thread / WARP];
  warp.offered[machine.running.thread % WARP] = offer;
  wait(machine, Waiting::FOR_WARP, site);
  return warp;
}
} // namespace

Status execute(const Launch &launch) {
  static std::atomic<uint32_t> launches;
  // Not value-initialised: only the stack pages that fibers touch are ever committed.
  thread_local std::unique_ptr<Machine> owned(new (std::nothrow) Machine);
  if (!owned)
    return refuse(OUT_OF_MEMORY, "no memory for the emulator's stacks");
  Machine &machine = *owned;
  machine.status = SUCCESS;
  machine.random = (launch.seed + 1) * 0x9e3779b97f4a7c15ull;
  machine.running = {{{}, launch.grid, 0, launch.threads},
                     &launch,
                     {},
                     uintptr_t(&machine.unchecked),
                     sizeof machine.unchecked};
  machine.running.clock.launch = launches++ % 0xffffff + 1; // Fits a stamp; 0 marks an untouched byte.

  std::vector<unsigned> order(launch.grid.x * launch.grid.y);
  machine.permute(order.data(), order.size());
  active = &machine;
  for (size_t turn = 0; turn < order.size() && !machine.status; turn++) {
    machine.running.block = {order[turn] % launch.grid.x, order[turn] / launch.grid.x};
    machine.run_block();
  }
  active = nullptr;
  if (!machine.status)
    return SUCCESS;
  const Running &at = machine.running;
  return refuse(machine.status, format("kernel %s, block (%u, %u), thread %u: %s", launch.kernel->name,
                                       at.block.x, at.block.y, at.thread, machine.cause.c_str()));
}

Running *running() { return active ? &active->running : nullptr; }

void fault(Status status, const std::string &cause) {
  active->status = status;
  active->cause = cause;
  wait(*active, Waiting::EXITED, "a fault");
  __builtin_unreachable();
}

void block_barrier(const char *site) { wait(own_machine(), Waiting::FOR_BLOCK, site); }
void warp_barrier(const char *site) { wait(own_machine(), Waiting::FOR_WARP_AND_MEMORY, site); }
const uint64_t *exchange(unsigned lanes, uint64_t offer, const char *site) {
  return offer_to_warp(lanes, offer, site).received;
}
uint32_t ballot(unsigned lanes, bool vote, const char *site) {
  return offer_to_warp(lanes, vote, site).votes;
}
} // namespace simt
