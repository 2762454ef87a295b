// Lanes of float or int, in the vector extensions of GCC and Clang. The only file that knows about AVX2 and AVX-512.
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
template <typename V = F>
INLINE V load(const float* p) {
  V x;
  std::memcpy(&x, p, sizeof x);
  return x;
}

INLINE void store(float* p, F x) { std::memcpy(p, &x, sizeof x); }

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

// The widest vectors that the processor has. Blending and filling triangles work in these, and all else in eight lanes.
#ifdef __AVX512VBMI2__
typedef float Wide __attribute__((vector_size(64)));
typedef int32_t WideInts __attribute__((vector_size(64)));

// Without a mask, GCC 12 warns of an uninitialised value in its own header.
INLINE Wide min(Wide a, Wide b) { return _mm512_maskz_min_ps(0xFFFF, a, b); }
INLINE Wide max(Wide a, Wide b) { return _mm512_maskz_max_ps(0xFFFF, a, b); }
INLINE Wide fma(Wide a, Wide b, Wide c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Wide select(WideInts mask, Wide a, Wide b) { return mask ? a : b; }
INLINE WideInts select(WideInts mask, WideInts a, WideInts b) { return mask ? a : b; }
INLINE Wide keep(WideInts mask, Wide x) { return mask ? x : Wide{}; }
INLINE bool any_above(Wide a, Wide b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }

// Writes function(position) for the lowest eight set bits, with any value where there are fewer, and clears those bits.
template <typename Function>
INLINE void take_eight_bits(uint64_t& mask, int32_t* out, Function function) {
  const __m512i positions =
      _mm512_set_epi64(0x3F3E3D3C3B3A3938, 0x3736353433323130, 0x2F2E2D2C2B2A2928, 0x2726252423222120,
                       0x1F1E1D1C1B1A1918, 0x1716151413121110, 0x0F0E0D0C0B0A0908, 0x0706050403020100);
  const __m512i packed = _mm512_maskz_compress_epi8(mask, positions);
  const I values = function((I)_mm256_cvtepu8_epi32(__m128i{packed[0], packed[1]}));
  std::memcpy(out, &values, sizeof values);
  mask = _pdep_u64(~0xFFull, mask);
}
#else
using Wide = F;
using WideInts = I;

INLINE bool any_above(Wide a, Wide b) { return bits(a > b); }

template <typename Function>
INLINE void take_eight_bits(uint64_t& mask, int32_t* out, Function function) {
  for (int i = 0; i < 8; ++i, mask &= mask - 1) out[i] = function(__builtin_ctzll(mask | 1ull << 63));
}
#endif

constexpr int kVectorsInWide = sizeof(Wide) / sizeof(F);

INLINE Wide wide(float x) { return x - Wide{}; }
INLINE WideInts wide(int32_t x) { return x - WideInts{}; }

// Adds the halves of a wide vector.
INLINE F fold(Wide x) {
  F halves[kVectorsInWide];
  std::memcpy(halves, &x, sizeof x);
  return kVectorsInWide == 1 ? halves[0] : halves[0] + halves[kVectorsInWide - 1];
}

INLINE float greatest(Wide x) {
  F halves[kVectorsInWide];
  std::memcpy(halves, &x, sizeof x);
  F most = max(halves[0], halves[kVectorsInWide - 1]);
  for (int step : {4, 2}) most = max(most, each_lane<F>([&](int i) { return most[i ^ step]; }));
  return most[0] > most[1] ? most[0] : most[1];
}

// The same lanes, eight at a time.
INLINE F* as_vectors(Wide* x) { return reinterpret_cast<F*>(x); }
INLINE const F* as_vectors(const Wide* x) { return reinterpret_cast<const F*>(x); }
INLINE I* as_vectors(WideInts* x) { return reinterpret_cast<I*>(x); }
INLINE const I* as_vectors(const WideInts* x) { return reinterpret_cast<const I*>(x); }

INLINE float sum(F x) { return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7])); }
INLINE bool any(I mask) { return bits(mask) != 0; }
INLINE I select(I mask, I a, I b) { return (I)select(mask, (F)a, (F)b); }
INLINE F keep(I mask, F x) { return (F)(mask & (I)x); }
template <typename V>
INLINE V min(V a, float b) {
  return min(a, b - V{});
}
template <typename V>
INLINE V max(V a, float b) {
  return max(a, b - V{});
}
template <typename V>
INLINE V clamp(V x, float low, float high) {
  return min(max(x, low), high);
}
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
template <typename V>
INLINE V exp2(V x) {
  typedef uint32_t Bits __attribute__((vector_size(sizeof(V))));
  const V shifted = x + 12582912.0f;  // 1.5 * 2^23: the sum's low bits are x, rounded
  const V f = x - (shifted - 12582912.0f);
  V p = 0.05500893f - V{};
  for (float coefficient : {0.24221096f, 0.69328293f, 1.0f}) p = fma(p, f, coefficient - V{});
  return (V)((Bits)p + ((Bits)shifted << 23));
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
