// The parts of CUDA C++ that the kernels use, for the host. Every collective must be reached by the whole warp.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "fibers.h"

#define __device__
#define __global__ __attribute__((visibility("default")))
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __shared__ static

struct Dim {
  unsigned x, y;
};
static Dim blockIdx, gridDim;
#define threadIdx (Dim{emulator::thread(), 0})

namespace emulator {

// Each has two sets of values, since a thread may begin the next round before the others have read the last.
static Barrier block, warps[kMostThreads / kWarp];
static uint32_t offered[2][kMostThreads];
static bool tallies[2];

UNWATCHED inline unsigned thread() { return running; }

// Every lane's `value`.
UNWATCHED inline const uint32_t* exchange(uint32_t value) {
  Barrier& warp = warps[running / kWarp];
  uint32_t* const values = offered[warp.round % 2];
  values[running] = value;
  wait(warp, kWarp);
  return values + running / kWarp * kWarp;
}

UNWATCHED inline uint32_t from_lane(uint32_t value, int lane) { return exchange(value)[lane % kWarp]; }

template <typename To, typename From>
To same_bits(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To out;
  std::memcpy(&out, &value, sizeof out);
  return out;
}

// Replaces *place by choose(*place). Fibers never interrupt each other; the atomics tell ThreadSanitizer what is meant.
template <typename T, typename Choose>
T atomically(T* place, Choose choose) {
  const T old = __atomic_load_n(place, __ATOMIC_RELAXED);
  __atomic_store_n(place, choose(old), __ATOMIC_RELAXED);
  return old;
}

}  // namespace emulator

UNWATCHED inline int __syncthreads_or(bool vote) {
  bool& tally = emulator::tallies[emulator::block.round % 2];
  tally = vote || (tally && emulator::block.arrived > 0);
  emulator::publish(&tally);
  emulator::wait(emulator::block, emulator::threads);
  emulator::observe(&tally);
  return tally;
}
inline void __syncthreads() { __syncthreads_or(false); }

UNWATCHED inline unsigned __ballot_sync(unsigned, bool vote) {
  const uint32_t* const votes = emulator::exchange(vote);
  unsigned bits = 0;
  for (unsigned lane = 0; lane < emulator::kWarp; ++lane) bits |= votes[lane] << lane;
  return bits;
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
template <typename T>
T __shfl_sync(unsigned, T value, int lane) {
  return emulator::same_bits<T>(emulator::from_lane(emulator::same_bits<uint32_t>(value), lane));
}

inline int atomicAdd(int* place, int value) {
  return emulator::atomically(place, [=](int old) { return old + value; });
}
inline int atomicMin(int* place, int value) {
  return emulator::atomically(place, [=](int old) { return std::min(old, value); });
}
template <typename T>
T atomicMax(T* place, T value) {
  return emulator::atomically(place, [=](T old) { return std::max(old, value); });
}

inline int __float_as_int(float value) { return emulator::same_bits<int>(value); }
inline float __int_as_float(int value) { return emulator::same_bits<float>(value); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline unsigned __vminu4(unsigned a, unsigned b) {
  unsigned out = 0;
  for (int shift = 0; shift < 32; shift += 8) out |= std::min(a & 255u << shift, b & 255u << shift);
  return out;
}
using std::max;
using std::min;
