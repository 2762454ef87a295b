// Stage: order by depth.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "../simd.h"

namespace mjxsim {

struct Key {
  uint32_t depth;  // the bits of a positive float, which order as it does
  uint32_t index;
};

inline uint32_t depth_bits(float depth) {
  uint32_t out;
  std::memcpy(&out, &depth, sizeof out);
  return out;
}

// A vector whose room is made ahead of time, so that filling it needs no branch.
template <typename T>
struct Buffer {
  std::vector<T> room;
  size_t size = 0;

  T* end(size_t extra) {
    if (room.size() < size + extra) room.resize(2 * (size + extra));
    return room.data() + size;
  }
  T& operator[](size_t i) { return room[i]; }
  const T& operator[](size_t i) const { return room[i]; }
};

// Sorts by depth, then by rank(index). Two radix passes order the top 20 bits of the range; few keys agree in those.
template <typename Rank>
STAGE void sort(Buffer<Key>& keys, Buffer<Key>& spare, Rank rank) {
  constexpr int kBits = 10;
  constexpr int kBins = 1 << kBits;
  const size_t n = keys.size;
  Key* const a = keys.room.data();
  auto before = [&](Key x, Key y) { return x.depth != y.depth ? x.depth < y.depth : rank(x.index) < rank(y.index); };
  if (n < 64) return std::sort(a, a + n, before);

  uint32_t low = ~0u, high = 0, counts[2][kBins] = {};
  for (size_t i = 0; i < n; ++i) low = std::min(low, a[i].depth), high = std::max(high, a[i].depth);
  const int shift = std::max(32 - __builtin_clz((high - low) | 1) - 2 * kBits, 0);
  auto coarse = [=](Key key) { return (key.depth - low) >> shift; };
  for (size_t i = 0; i < n; ++i) ++counts[0][coarse(a[i]) % kBins], ++counts[1][coarse(a[i]) / kBins];
  uint32_t total[2] = {};
  for (int bin = 0; bin < kBins; ++bin)
    for (int pass = 0; pass < 2; ++pass) total[pass] += std::exchange(counts[pass][bin], total[pass]);
  spare.size = 0;
  Key* const b = spare.end(n);
  for (size_t i = 0; i < n; ++i) b[counts[0][coarse(a[i]) % kBins]++] = a[i];
  for (size_t i = 0; i < n; ++i) a[counts[1][coarse(b[i]) / kBins]++] = b[i];

  for (size_t i = 1; i < n; ++i) {
    if (coarse(a[i]) != coarse(a[i - 1])) continue;
    const size_t start = i - 1;
    while (i < n && coarse(a[i]) == coarse(a[start])) ++i;
    std::sort(a + start, a + i, before);
  }
}

}  // namespace mjxsim
