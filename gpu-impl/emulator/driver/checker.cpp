// Checks each memory access of a checked kernel. The compiler's sanitizers insert the calls, and these
// hooks take the place of their run-time libraries.
#include "runtime.h"
#include <link.h>

namespace simt {
namespace {
enum class Access { READ, WRITE, ATOMIC };
const char *name(Access access) {
  return access == Access::READ ? "read" : access == Access::WRITE ? "write" : "atomic update";
}

struct Regions {
  // This library's image, which holds the kernels' constants, and its thread-local storage.
  Allocation image{}, shared{};
  std::vector<Shadow> shared_shadow;
  // The buffers that the current launch has touched.
  std::vector<Allocation> buffers;
  uint32_t launch = 0;

  Regions() {
    dl_iterate_phdr(locate, this);
    shared_shadow.resize(shared.bytes);
    shared.shadow = shared_shadow.data();
  }

  static int locate(dl_phdr_info *library, size_t, void *data) {
    Allocation image{library->dlpi_addr, 0, nullptr}, shared{uintptr_t(library->dlpi_tls_data), 0, nullptr};
    for (int index = 0; index < library->dlpi_phnum; index++) {
      const auto &segment = library->dlpi_phdr[index];
      if (segment.p_type == PT_LOAD)
        image.bytes = segment.p_vaddr + segment.p_memsz;
      if (segment.p_type == PT_TLS)
        shared.bytes = segment.p_memsz;
    }
    if (!image.holds(uintptr_t(&locate), 1))
      return 0;
    static_cast<Regions *>(data)->image = image;
    static_cast<Regions *>(data)->shared = shared;
    return 1;
  }
};

// Whether no barrier lies between an earlier access and the running thread.
bool unordered(const Running &at, Stamp earlier, bool shared) {
  const Clock &clock = at.clock;
  if (earlier.launch != clock.launch)
    return false;
  if (earlier.time < clock.block_began)
    return !shared;
  if (earlier.time < clock.block_synced || earlier.thread == at.thread)
    return false;
  const unsigned warp = at.thread / WARP;
  return earlier.thread / WARP != warp || earlier.time >= clock.warp_synced[warp];
}

[[noreturn]] void race(const Running &at, Access access, Access before, Stamp earlier, bool shared) {
  fault(LAUNCH_FAILED,
        format("race in %s memory: %s after %s by thread %u%s, with no barrier between",
               shared ? "shared" : "global", name(access), name(before), unsigned(earlier.thread),
               earlier.time < at.clock.block_began ? " of another block" : ""));
}

void track(const Running &at, const Allocation &region, uintptr_t address, size_t bytes, Access access,
           bool shared) {
  if (Traffic *traffic = region.traffic) {
    const auto wide = access == Access::READ ? &Traffic::read_wide : &Traffic::written_wide;
    const auto narrow = access == Access::READ ? &Traffic::read_narrow : &Traffic::written_narrow;
    const auto kind = bytes == 16 ? wide : narrow;
    // Host threads may share a constraint.
    __atomic_fetch_add(&(traffic->*kind), bytes, __ATOMIC_RELAXED);
    thread_traffic().*kind += bytes;
  }
  if (!region.shadow)
    return;
  const Stamp now{at.thread, access == Access::ATOMIC, at.clock.now, at.clock.launch};
  Shadow *byte = region.shadow + (address - region.begin);
  for (Shadow *end = byte + bytes; byte < end; byte++) {
    const Stamp write = byte->write;
    if (shared && access != Access::WRITE &&
        (write.launch != now.launch || write.time < at.clock.block_began))
      fault(LAUNCH_FAILED, format("%s of shared memory that this block has not written", name(access)));
    if (!(write.atomic && now.atomic) && unordered(at, write, shared))
      race(at, access, write.atomic ? Access::ATOMIC : Access::WRITE, write, shared);
    const bool read_unordered = unordered(at, byte->read, shared);
    if (access != Access::READ && read_unordered)
      race(at, access, Access::READ, byte->read, shared);
    if (access != Access::READ)
      byte->write = now;
    else if (!read_unordered) // Another thread's read is the one that a write of ours would race with.
      byte->read = now;
  }
}

void check(const void *pointer, size_t bytes, Access access) {
  const Running *at = running();
  const auto address = uintptr_t(pointer);
  if (!at || address - at->private_begin < at->private_bytes)
    return;
  const auto &argument = at->launch->argument;
  if (access == Access::READ && address - uintptr_t(argument.data()) < argument.size())
    return;
  thread_local Regions regions;
  if (regions.shared.holds(address, bytes))
    return track(*at, regions.shared, address, bytes, access, true);
  if (regions.launch != at->clock.launch) {
    regions.launch = at->clock.launch;
    regions.buffers.clear();
  }
  for (const Allocation &buffer : regions.buffers)
    if (buffer.holds(address, bytes))
      return track(*at, buffer, address, bytes, access, false);
  if (access == Access::READ && regions.image.holds(address, bytes))
    return;
  const Allocation buffer = nearest_allocation(address, true);
  if (!buffer.holds(address, bytes))
    fault(ILLEGAL_ADDRESS, format("out-of-bounds %s of %zu bytes, at offset %td of a buffer of %zu bytes",
                                  name(access), bytes, ptrdiff_t(address - buffer.begin), buffer.bytes));
  regions.buffers.push_back(buffer);
  track(*at, buffer, address, bytes, access, false);
}

// The head of every record that the undefined-behaviour sanitizer passes.
struct Source {
  const char *file;
  unsigned line;
};
} // namespace

Traffic &thread_traffic() {
  thread_local Traffic traffic{};
  return traffic;
}

void check_atomic(void *address, size_t bytes) {
  if (uintptr_t(address) % bytes)
    fault(MISALIGNED_ADDRESS, "misaligned atomic update");
  check(address, bytes, Access::ATOMIC);
}

#define ACCESS_HOOKS(bytes)                                                                                  \
  void __tsan_read##bytes(void *address) { check(address, bytes, Access::READ); }                            \
  void __tsan_write##bytes(void *address) { check(address, bytes, Access::WRITE); }

extern "C" {
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __tsan_read_range(void *address, size_t bytes) { check(address, bytes, Access::READ); }
void __tsan_write_range(void *address, size_t bytes) { check(address, bytes, Access::WRITE); }
void __tsan_init() {}

void __ubsan_handle_out_of_bounds(Source *source, uintptr_t index) {
  fault(ILLEGAL_ADDRESS,
        format("array index %d is out of bounds, at %s:%u", int(index), source->file, source->line));
}
void __ubsan_handle_type_mismatch_v1(Source *source, uintptr_t) {
  fault(MISALIGNED_ADDRESS, format("misaligned access, at %s:%u", source->file, source->line));
}
void __ubsan_handle_shift_out_of_bounds(Source *source, uintptr_t, uintptr_t) {
  fault(LAUNCH_FAILED, format("shift out of range, at %s:%u", source->file, source->line));
}
}
} // namespace simt
