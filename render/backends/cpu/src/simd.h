// Eight lanes of float or int, in the vector extensions of GCC and Clang. The only file that knows about AVX2.
#pragma once

#include <cstdint>
#include <cstring>
#include <initializer_list>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define STAGE __attribute__((noinline))  // so that a profile names it

namespace mjxsim {

constexpr int kLanes = 8;
typedef float F __attribute__((vector_size(32)));
typedef int32_t I __attribute__((vector_size(32)));  // as a mask: -1 or 0

INLINE F all(float x) { return F{x, x, x, x, x, x, x, x}; }
INLINE I all(int32_t x) { return I{x, x, x, x, x, x, x, x}; }
INLINE F to_float(I x) { return __builtin_convertvector(x, F); }
INLINE I to_int(F x) { return __builtin_convertvector(x, I); }  // x must be in range: clamp it first
INLINE F load(const float* p) {
  F x;
  std::memcpy(&x, p, sizeof x);
  return x;
}

template <typename V, typename Function>
INLINE V each_lane(Function function) {
  V out{};
  for (int i = 0; i < kLanes; ++i) out[i] = function(i);
  return out;
}

// min and max return their second argument when either is NaN, so clamp() always lands in range.
#ifdef __AVX2__
INLINE F select(I mask, F a, F b) { return _mm256_blendv_ps(b, a, (F)mask); }
INLINE F min(F a, F b) { return _mm256_min_ps(a, b); }
INLINE F max(F a, F b) { return _mm256_max_ps(a, b); }
INLINE F sqrt(F x) { return _mm256_sqrt_ps(x); }
INLINE F floor(F x) { return _mm256_floor_ps(x); }
INLINE F fma(F a, F b, F c) { return _mm256_fmadd_ps(a, b, c); }
INLINE unsigned bits(I mask) { return _mm256_movemask_ps((F)mask); }

// In each half, moves the low three bytes of the four lanes to the front.
INLINE I drop_fourth_bytes(I words) {
  const I order = {0x04020100, 0x09080605, 0x0E0D0C0A, -1, 0x04020100, 0x09080605, 0x0E0D0C0A, -1};
  return (I)_mm256_shuffle_epi8((__m256i)words, (__m256i)order);
}

// Swaps rows and columns of an 8x8 matrix.
INLINE void transpose(F* m) {
  F a[8], b[8];
  for (int i = 0; i < 8; i += 2)
    a[i] = _mm256_unpacklo_ps(m[i], m[i + 1]), a[i + 1] = _mm256_unpackhi_ps(m[i], m[i + 1]);
  for (int i : {0, 1, 4, 5}) {
    const int to = (i & 4) + 2 * (i & 1);
    b[to] = _mm256_shuffle_ps(a[i], a[i + 2], 0x44), b[to + 1] = _mm256_shuffle_ps(a[i], a[i + 2], 0xEE);
  }
  for (int i = 0; i < 4; ++i)
    m[i] = _mm256_permute2f128_ps(b[i], b[i + 4], 0x20), m[i + 4] = _mm256_permute2f128_ps(b[i], b[i + 4], 0x31);
}
#else
INLINE F select(I mask, F a, F b) { return (F)((mask & (I)a) | (~mask & (I)b)); }
INLINE F min(F a, F b) {
  return each_lane<F>([&](int i) { return a[i] < b[i] ? a[i] : b[i]; });
}
INLINE F max(F a, F b) {
  return each_lane<F>([&](int i) { return a[i] > b[i] ? a[i] : b[i]; });
}
INLINE F sqrt(F x) {
  return each_lane<F>([&](int i) { return __builtin_sqrtf(x[i]); });
}
INLINE F floor(F x) {
  return each_lane<F>([&](int i) { return __builtin_floorf(x[i]); });
}
INLINE F fma(F a, F b, F c) { return a * b + c; }
INLINE unsigned bits(I mask) {
  unsigned out = 0;
  for (int i = 0; i < kLanes; ++i) out |= mask[i] & (1 << i);
  return out;
}
INLINE I drop_fourth_bytes(I words) {
  I out{};
  for (int i = 0; i < kLanes; ++i) {
    const int32_t word = words[i];
    std::memcpy(reinterpret_cast<char*>(&out) + 16 * (i / 4) + 3 * (i % 4), &word, 3);
  }
  return out;
}
INLINE void transpose(F* m) {
  for (int i = 0; i < 8; ++i)
    for (int j = 0; j < i; ++j) {
      const float held = m[i][j];
      m[i][j] = m[j][i];
      m[j][i] = held;
    }
}
#endif

INLINE bool any(I mask) { return bits(mask) != 0; }
INLINE I select(I mask, I a, I b) { return (I)select(mask, (F)a, (F)b); }
INLINE F keep(I mask, F x) { return (F)(mask & (I)x); }
INLINE F min(F a, float b) { return min(a, all(b)); }
INLINE F max(F a, float b) { return max(a, all(b)); }
INLINE F clamp(F x, float low, float high) { return min(max(x, low), high); }
INLINE F abs(F x) { return (F)((I)x & 0x7FFFFFFF); }
INLINE F ceil(F x) { return -floor(-x); }

template <typename T>
INLINE F gather(const T* base, I index) {
  return each_lane<F>([&](int i) { return base[index[i]]; });
}

// Calls `function` with the position of each set bit, the lowest first.
template <typename Function>
INLINE void each_bit(uint64_t mask, Function function) {
  for (; mask; mask &= mask - 1) function(__builtin_ctzll(mask));
}

// 2^x to 1e-4 of its value, for x in -126..126. Exact at whole numbers.
INLINE F exp2(F x) {
  const F shifted = x + 12582912.0f;  // 1.5 * 2^23: the sum's low bits are x, rounded
  const F f = x - (shifted - 12582912.0f);
  const F p = fma(fma(fma(all(0.05500893f), f, all(0.24221096f)), f, all(0.69328293f)), f, all(1.0f));
  typedef uint32_t U __attribute__((vector_size(32)));
  return (F)((U)p + ((U)shifted << 23));
}

// log2(x) to 2e-6, for normal x > 0.
INLINE F log2(F x) {
  const I exponent = (((I)x & 0x7FFFFFFF) - 0x3F3504F3) >> 23;  // leaves a mantissa around 1
  const F mantissa = (F)(((I)x & 0x7FFFFFFF) - exponent * (1 << 23));
  const F s = (mantissa - 1) / (mantissa + 1);
  const F s2 = s * s;
  return fma(s, fma(fma(all(0.5989786f), s2, all(0.9614706f)), s2, all(2.8853913f)), to_float(exponent));
}

INLINE F pow(F x, float exponent) { return exp2(clamp(log2(max(x, 1e-30f)) * exponent, -100, 100)); }

}  // namespace mjxsim
