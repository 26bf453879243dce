// Device memory: host memory, aligned as the real driver aligns it, and poisoned when fresh.
#include "runtime.h"
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

namespace simt {
namespace {
constexpr size_t CAPACITY = size_t(16) << 30;
// Also the gap on either side, so that a small overrun never lands in another buffer.
constexpr size_t ALIGNMENT = 256;
constexpr int POISON = 0xa5;
// Larger buffers stay untouched, so that 64-bit offsets can be tested without committing the memory.
constexpr size_t MAX_POISONED = size_t(2) << 30;
// Larger buffers are checked for bounds but not for races: a shadow is 16 times its buffer.
constexpr size_t MAX_SHADOWED = size_t(4) << 20;

std::mutex mutex;
std::map<uintptr_t, Allocation> allocations;
size_t bytes_in_use;
} // namespace

Status allocate(size_t bytes, uintptr_t *address) {
  if (!bytes)
    return refuse(INVALID_VALUE, "an allocation of no bytes");
  void *padded;
  {
    std::lock_guard lock(mutex);
    if (bytes > CAPACITY - bytes_in_use || posix_memalign(&padded, ALIGNMENT, bytes + 2 * ALIGNMENT))
      return refuse(OUT_OF_MEMORY, "out of memory");
    *address = uintptr_t(padded) + ALIGNMENT;
    allocations[*address] = {*address, bytes, nullptr, new Traffic{}};
    bytes_in_use += bytes;
  }
  if (bytes <= MAX_POISONED)
    memset(padded, POISON, bytes + 2 * ALIGNMENT);
  return SUCCESS;
}

Status release(uintptr_t address) {
  std::lock_guard lock(mutex);
  auto found = allocations.find(address);
  if (found == allocations.end())
    return refuse(INVALID_VALUE, "freeing an address that is not allocated");
  bytes_in_use -= found->second.bytes;
  free(found->second.shadow);
  delete found->second.traffic;
  free(reinterpret_cast<void *>(address - ALIGNMENT));
  allocations.erase(found);
  return SUCCESS;
}

Allocation nearest_allocation(uintptr_t address, bool with_shadow) {
  std::lock_guard lock(mutex);
  auto found = allocations.upper_bound(address + ALIGNMENT);
  if (found == allocations.begin())
    return {};
  Allocation &allocation = std::prev(found)->second;
  if (with_shadow && !allocation.shadow && allocation.bytes <= MAX_SHADOWED)
    allocation.shadow = static_cast<Shadow *>(calloc(allocation.bytes, sizeof(Shadow)));
  return allocation;
}
} // namespace simt
