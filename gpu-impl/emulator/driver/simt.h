// The part of CUDA C++ that kernels may use, for a host compiler. Anything absent fails to compile.
#pragma once
#define LOGITMUS_EMULATED 1
#include <cstddef>
#include <cstdint>

#define SIMT_INLINE static inline __attribute__((always_inline))

namespace simt {
struct Index {
  unsigned x, y;
};

struct Kernel {
  const char *name;
  bool checked;
  unsigned max_threads;
  size_t argument_bytes;
  void (*run)(const void *argument);
};
bool enrol(const Kernel &kernel);

// Where the running thread is. It heads the aligned region that holds the fibers' stacks, so a fiber finds it
// from its own frame: thread-local storage would cost a call at every use.
struct Place {
  Index block, grid;
  unsigned thread, threads;
};
constexpr uintptr_t REGION_BYTES = 64 << 20;
SIMT_INLINE Place *place() {
  return reinterpret_cast<Place *>(uintptr_t(__builtin_frame_address(0)) & -REGION_BYTES);
}

#if SIMT_CHECKED
// Hidden from the checker, and constant within a fiber.
#define SIMT_INDEX static __attribute__((const, noinline, no_sanitize("thread")))
#else
#define SIMT_INDEX SIMT_INLINE
#endif
SIMT_INDEX Index thread_index() { return {place()->thread, 0}; }
SIMT_INDEX Index block_index() { return place()->block; }
SIMT_INDEX Index block_size() { return {place()->threads, 1}; }
SIMT_INDEX Index grid_size() { return place()->grid; }

void block_barrier(const char *site);
void warp_barrier(const char *site);
// Waits for the whole warp, and returns what each lane offered.
const uint64_t *exchange(unsigned lanes, uint64_t offer, const char *site);
uint32_t ballot(unsigned lanes, bool vote, const char *site);
void check_atomic(void *address, size_t bytes);
float half_to_float(uint16_t bits);
uint16_t float_to_half(float value);

template <class To, class From> SIMT_INLINE To bit_cast(From value) { return __builtin_bit_cast(To, value); }

template <class T> struct Same {
  using Type = T;
};

// Uninstrumented, so that the checker sees one atomic access rather than a read and a write.
template <class T> __attribute__((no_sanitize("thread"), noinline)) static T peek(const T *address) {
  return *address;
}
template <class T> __attribute__((no_sanitize("thread"), noinline)) static void poke(T *address, T value) {
  *address = value;
}

template <class T> SIMT_INLINE T shuffle(unsigned lanes, T value, unsigned source, const char *site) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a shuffle moves 4 or 8 bytes");
  if constexpr (sizeof(T) == 4)
    return bit_cast<T>(uint32_t(exchange(lanes, bit_cast<uint32_t>(value), site)[source & 31]));
  else
    return bit_cast<T>(exchange(lanes, bit_cast<uint64_t>(value), site)[source & 31]);
}

// One access of 16 bytes, which the compiler may not split as it would a struct's.
typedef unsigned Whole __attribute__((vector_size(16)));
template <class T> SIMT_INLINE T load_whole(const void *address) {
  return bit_cast<T, Whole>(*static_cast<const volatile Whole *>(address));
}
template <class T> SIMT_INLINE void store_whole(void *address, T value) {
  *static_cast<volatile Whole *>(address) = bit_cast<Whole>(value);
}

SIMT_INLINE unsigned lane_below(unsigned distance) {
  unsigned lane = thread_index().x & 31;
  return lane >= distance ? lane - distance : lane;
}

template <class T, class Update> SIMT_INLINE T atomic(T *address, Update update) {
  if (!SIMT_CHECKED) {
    T old = *address;
    *address = update(old);
    return old;
  }
  check_atomic(address, sizeof(T));
  T old = peek(address);
  poke<T>(address, update(old));
  return old;
}

// Atomic among host threads too, for memory that their launches may share.
__attribute__((no_sanitize("thread"), noinline, unused)) static uint64_t
shared_compare_and_swap(void *address, uint64_t expected, uint64_t value) {
  if (SIMT_CHECKED)
    check_atomic(address, sizeof(value));
  const uint64_t old = __atomic_load_n(static_cast<uint64_t *>(address), __ATOMIC_ACQUIRE);
  if (old != expected || old == value)
    return old;
  return __sync_val_compare_and_swap(static_cast<uint64_t *>(address), expected, value);
}
} // namespace simt

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

#define SIMT_TEXT(line) #line
#define SIMT_LINE(line) SIMT_TEXT(line)
#define SIMT_SITE __FILE__ ":" SIMT_LINE(__LINE__)

#define KERNEL(name, max_threads, Argument)                                                                  \
  static void name(const Argument &);                                                                        \
  static const bool name##_enrolled =                                                                        \
      simt::enrol({#name, SIMT_CHECKED, max_threads, sizeof(Argument),                                       \
                   [](const void *argument) { name(*static_cast<const Argument *>(argument)); }});           \
  static void name(const Argument &args)

#define __device__
#define __forceinline__ inline
// A host thread runs one block at a time, so its thread-local storage serves as shared memory.
#define __shared__ static thread_local
#define threadIdx (simt::thread_index())
#define blockIdx (simt::block_index())
#define blockDim (simt::block_size())
#define gridDim (simt::grid_size())

#define __syncthreads() simt::block_barrier(SIMT_SITE)
#define __syncwarp() simt::warp_barrier(SIMT_SITE)
#define __shfl_sync(lanes, value, source) simt::shuffle(lanes, value, source, SIMT_SITE)
#define __shfl_xor_sync(lanes, value, flip) simt::shuffle(lanes, value, threadIdx.x ^ (flip), SIMT_SITE)
#define __shfl_up_sync(lanes, value, by) simt::shuffle(lanes, value, simt::lane_below(by), SIMT_SITE)
#define __ballot_sync(lanes, vote) simt::ballot(lanes, vote, SIMT_SITE)
#define __any_sync(lanes, vote) (simt::ballot(lanes, vote, SIMT_SITE) != 0)

#define SIMT_ATOMIC(name, result)                                                                            \
  template <class T> SIMT_INLINE T name(T *address, typename simt::Same<T>::Type value) {                    \
    return simt::atomic(address, [=](T old) { return result; });                                             \
  }
SIMT_ATOMIC(atomicAdd, old + value)
SIMT_ATOMIC(atomicOr, old | value)
SIMT_ATOMIC(atomicAnd, old &value)
SIMT_ATOMIC(atomicMin, old < value ? old : value)
SIMT_ATOMIC(atomicMax, old > value ? old : value)
SIMT_ATOMIC(atomicExch, value)
template <class T>
SIMT_INLINE T atomicCAS(T *address, typename simt::Same<T>::Type expected,
                        typename simt::Same<T>::Type value) {
  return simt::atomic(address, [=](T old) { return old == expected ? value : old; });
}

template <class T> SIMT_INLINE T min(T left, T right) { return left < right ? left : right; }
template <class T> SIMT_INLINE T max(T left, T right) { return left > right ? left : right; }
SIMT_INLINE int __popc(unsigned bits) { return __builtin_popcount(bits); }
SIMT_INLINE int __ffs(int bits) { return __builtin_ffs(bits); }
SIMT_INLINE int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
SIMT_INLINE unsigned long long __umul64hi(unsigned long long left, unsigned long long right) {
  return (unsigned __int128)left * right >> 64;
}

SIMT_INLINE float __uint_as_float(unsigned bits) { return simt::bit_cast<float>(bits); }
SIMT_INLINE unsigned __float_as_uint(float value) { return simt::bit_cast<unsigned>(value); }
SIMT_INLINE double __longlong_as_double(long long bits) { return simt::bit_cast<double>(bits); }
SIMT_INLINE long long __double_as_longlong(double value) { return simt::bit_cast<long long>(value); }
SIMT_INLINE float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
SIMT_INLINE double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }

// As on the device: a NaN loses, and +0 is above -0.
SIMT_INLINE float simt_fmaxf(float left, float right) {
  if (__builtin_expect(__builtin_islessgreater(left, right), 1))
    return left > right ? left : right;
  if (left == right)
    return __uint_as_float(__float_as_uint(left) & __float_as_uint(right));
  return left == left ? left : right;
}
#define fmaxf simt_fmaxf
#define fabsf __builtin_fabsf

// As on the device, these saturate. NaN gives 0 in 32 bits and the top bit alone in 64.
SIMT_INLINE unsigned __float2uint_rn(float value) {
  return !(value > 0) ? 0 : value >= 0x1p32f ? ~0u : (unsigned)__builtin_rintf(value);
}
SIMT_INLINE unsigned long long __double2ull_rn(double value) {
  if (value != value)
    return 1ull << 63;
  return value <= 0 ? 0 : value >= 0x1p64 ? ~0ull : (unsigned long long)__builtin_rint(value);
}
SIMT_INLINE unsigned long long __float2ull_rn(float value) { return __double2ull_rn(value); }
