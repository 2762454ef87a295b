// Stage: what covers each pixel, from its samples. xla/meshes/coverage.py explains it.
#pragma once

#include "rasterize.h"

namespace mjxsim {

// One wide vector of pixels.
struct Covered {
  Wide w;     // of the first sample that has a triangle, or 0
  Wide open;  // the share of the samples that have none

  INLINE Covered(const Surface& surface, int i) : w{}, open{} {
    const int count = surface.samples.count;
    const Wide* const depths = &surface.depths[size_t(i) * count];
    for (int s = count - 1; s >= 0; --s) {
      w = select(depths[s] > 0, depths[s], w);
      open += keep(depths[s] == 0, wide(1.f));
    }
    open /= float(count);
  }
};

// A triangle in each of eight pixels, and the point at which it is shaded.
struct Fragments {
  I triangle;
  F w, x, y;
  F share;  // of the pixel; 0 where there is none
};

// The fragment that stands for the samples `chosen` of the pixels (x, y) in one vector.
INLINE Fragments to_fragment(const Surface& surface, int vector, F x, F y, const I* chosen, I triangle) {
  const Samples& samples = surface.samples;
  F count{}, own{}, w{}, right{}, down{};
  for (int s = 0; s < samples.count; ++s) {
    const I is_own = chosen[s] & (surface.triangle(vector, s) == triangle);
    count += keep(chosen[s], all(1.f));
    own += keep(is_own, all(1.f));
    w += keep(is_own, surface.w(vector, s));
    right += keep(is_own, all(samples.x[s]));
    down += keep(is_own, all(samples.y[s]));
  }
  const F mean = 1 / max(own, 1.f);
  return {triangle, w * mean, x + right * mean, y + down * mean, count / float(samples.count)};
}

// The one or two fragments that stand for the samples of the pixels (x, y), in one vector.
INLINE void find_fragments(const Surface& surface, int vector, F x, F y, Fragments& first, Fragments& second) {
  const int count = surface.samples.count;
  auto first_triangle = [&](const I* chosen) {
    I triangle{};
    for (int s = count - 1; s >= 0; --s) triangle = select(chosen[s], surface.triangle(vector, s), triangle);
    return triangle;
  };
  I hit[kMostSamples], other[kMostSamples];
  for (int s = 0; s < count; ++s) hit[s] = surface.w(vector, s) > 0;
  const I triangle = first_triangle(hit);
  I has_other{};
  for (int s = 0; s < count; ++s) has_other |= other[s] = hit[s] & (surface.triangle(vector, s) != triangle);

  second = Fragments{};
  if (any(has_other)) {
    auto drawn = [&](int lane) -> const Drawn& { return surface.drawn[triangle[lane] / kCluster]; };
    const I own_from = each_lane<I>([&](int lane) { return drawn(lane).first; }) * kCluster;
    const I own_to = each_lane<I>([&](int lane) { return drawn(lane).end; }) * kCluster;
    auto in_other_part = [&](int s) {
      return hit[s] & ((surface.triangle(vector, s) < own_from) | (surface.triangle(vector, s) >= own_to));
    };
    I has_other_part{};
    for (int s = 1; s < count; ++s) has_other_part |= in_other_part(s);
    for (int s = 1; s < count; ++s) {
      other[s] = select(has_other_part, in_other_part(s), other[s]);
      hit[s] &= ~other[s];
    }
    second = to_fragment(surface, vector, x, y, other, first_triangle(other));
  }
  first = to_fragment(surface, vector, x, y, hit, triangle);
}

}  // namespace mjxsim
