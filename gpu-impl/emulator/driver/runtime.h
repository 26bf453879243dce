// What the parts of the stand-in driver share.
#pragma once
#define SIMT_CHECKED 0
#include "simt.h"
#undef fmaxf
#undef fabsf
#include <string>
#include <vector>

namespace simt {
// CUresult.
enum Status {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  INVALID_DEVICE = 101,
  INVALID_CONTEXT = 201,
  NOT_FOUND = 500,
  ILLEGAL_ADDRESS = 700,
  MISALIGNED_ADDRESS = 716,
  LAUNCH_FAILED = 719,
  NOT_SUPPORTED = 801,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_INVALIDATED = 901,
};

// Keeps `cause` for this thread's next cuGetErrorString.
Status refuse(Status status, const std::string &cause);
std::string format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));

constexpr unsigned WARP = 32, MAX_THREADS = 1024;

struct Launch {
  const Kernel *kernel;
  Index grid;
  unsigned threads;
  std::vector<char> argument;
  uint64_t seed;
};
Status execute(const Launch &launch);

// Logical time within a launch. It moves at each barrier, which orders the accesses on either side.
struct Clock {
  uint32_t launch, now, block_began, block_synced, warp_synced[MAX_THREADS / WARP];
};

// The thread now running, for the checker.
struct Running : Place {
  const Launch *launch;
  Clock clock;
  // Memory that needs no check: the fibers' stacks and the values that warps exchange.
  uintptr_t private_begin, private_bytes;
};
// Null outside a kernel.
Running *running();
// Ends the launch. Only a fiber may call it.
[[noreturn]] void fault(Status status, const std::string &cause);

// The last write and an earlier read of one byte.
struct Stamp {
  uint64_t thread : 10, atomic : 1, time : 29, launch : 24;
};
struct Shadow {
  Stamp write, read;
};

// The bytes of one buffer that checked kernels have moved, by accesses of 16 bytes and by narrower ones.
struct Traffic {
  uint64_t read_wide, read_narrow, written_wide, written_narrow;
};
// What this host thread's launches have moved, in all buffers.
Traffic &thread_traffic();

struct Allocation {
  uintptr_t begin;
  size_t bytes;
  Shadow *shadow;
  Traffic *traffic;
  bool holds(uintptr_t address, size_t length) const {
    return address - begin < bytes && length <= bytes - (address - begin);
  }
};
Status allocate(size_t bytes, uintptr_t *address);
Status release(uintptr_t address);
// The allocation that holds `address`, or else the nearest; of no bytes if there is none.
Allocation nearest_allocation(uintptr_t address, bool with_shadow);
} // namespace simt
