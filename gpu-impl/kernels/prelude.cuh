// Types and warp operations for every kernel. NVRTC and the emulator compile the same source, with no
// toolkit header.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

// A kernel takes one struct, `args`, whose #[repr(C)] twin is in the host code. The bounds give each
// thread 64 registers, which leaves room for 1,024 threads on a multiprocessor. Some hold only 16 blocks, so
// `max_threads` is at least 64.
#ifndef LOGITMUS_EMULATED
#define KERNEL(name, max_threads, Argument)                                                                  \
  extern "C" __global__ void __launch_bounds__(max_threads, 1024 / (max_threads))                            \
      name(const __grid_constant__ Argument args)
#endif
#define DEVICE static __device__ __forceinline__
#define METHOD __device__ __forceinline__

#define ALL_LANES 0xffffffffu
#define INFINITE __uint_as_float(0x7f800000u)
#define MASKED __uint_as_float(0xff800000u)
constexpr u32 WARP = 32;

// Shares `count` items among the threads of a block.
#define BLOCK_FOR(index, count) for (u32 index = threadIdx.x; index < (count); index += blockDim.x)

DEVICE u32 lane_index() { return threadIdx.x % WARP; }
DEVICE u32 warp_index() { return threadIdx.x / WARP; }
DEVICE u32 divide_up(u32 count, u32 size) { return (count + size - 1) / size; }
DEVICE bool is_finite(float value) { return fabsf(value) < INFINITE; }
// One instruction for two values.
DEVICE bool or_either_is_nan(bool found, float first, float second) {
  return found | ((first != first) | (second != second));
}
DEVICE bool bit_is_set(const u32 *words, u32 bit) { return words[bit / 32] >> bit % 32 & 1; }

// Every lane of the warp must call these, and every lane gets the result.
DEVICE float warp_max(float value) {
#pragma unroll
  for (u32 flip = WARP / 2; flip; flip /= 2)
    value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, flip));
  return value;
}

template <class Integer> DEVICE Integer warp_sum(Integer value) {
#pragma unroll
  for (u32 flip = WARP / 2; flip; flip /= 2)
    value += __shfl_xor_sync(ALL_LANES, value, flip);
  return value;
}

// The sum over this lane and those below it.
template <class Integer> DEVICE Integer warp_prefix_sum(Integer value) {
#pragma unroll
  for (u32 distance = 1; distance < WARP; distance *= 2) {
    const Integer below = __shfl_up_sync(ALL_LANES, value, distance);
    value += lane_index() >= distance ? below : 0;
  }
  return value;
}

// The first index in [begin, end) whose value is at least `wanted`, or `end`. The values ascend.
template <class Value> DEVICE u32 lower_bound(const Value *values, u32 begin, u32 end, Value wanted) {
  while (begin < end) {
    const u32 middle = begin + (end - begin) / 2;
    if (values[middle] < wanted)
      begin = middle + 1;
    else
      end = middle;
  }
  return begin;
}
