// Stage: the nearest triangle at each pixel. Corners stay homogeneous, so the near plane needs no cutting.
#pragma once

#include "meshlets.h"

namespace mjxsim {

// The points of each pixel at which the nearest triangle is found, from its centre. The first is that centre.
struct Samples {
  int count = 1;
  alignas(64) float x[2 * kLanes] = {}, y[2 * kLanes] = {};
  static_assert(kMostSamples <= 2 * kLanes);

  Samples() = default;
  explicit Samples(const Settings& settings) : count(settings.coverage_samples) {
    for (int s = 0; s < count; ++s) x[s] = settings.coverage_offsets[s][0], y[s] = settings.coverage_offsets[s][1];
  }
  float reach() const { return count > 1 ? 0.5f : 0; }
};

// Each wide vector of pixels has one entry for each sample.
struct Surface {
  Grid grid;
  Samples samples;
  std::vector<Wide> depths;         // inverse depth; 0 for nothing
  std::vector<WideInts> triangles;  // 32 * (index in `drawn`) + index in the meshlet; valid where there is a depth
  std::vector<Drawn> drawn;

  INLINE F w(unsigned vector, int sample = 0) const { return as_vectors(depths.data())[place(vector, sample)]; }
  INLINE I triangle(unsigned vector, int sample = 0) const {
    return as_vectors(triangles.data())[place(vector, sample)];
  }
  INLINE size_t place(unsigned vector, int sample) const {
    return (size_t(vector / kVectorsInWide) * samples.count + sample) * kVectorsInWide + vector % kVectorsInWide;
  }
};

enum class Pass { kPicture, kPeel, kShadow };

// Eight triangles as functions a x + b y + c of the pixel.
struct Triangles {
  Vecs edges[3];  // not negative inside
  Vecs w;
  F w_low, w_high;  // slivers round their plane badly, so it is held between the corners' depths
  Grid::Cover cover;
};

// The box around the part of each triangle that lies beyond the near plane.
INLINE Grid::Cover bound_triangles(const Vecs (&v)[3], const F (&w)[3], float near, const Grid& grid, float reach) {
  F left = all(1e30f);
  F top = left;
  F right = -left;
  F bottom = right;
  auto add = [&](I valid, F x, F y) {
    left = select(valid, min(left, x), left);
    right = select(valid, max(right, x), right);
    top = select(valid, min(top, y), top);
    bottom = select(valid, max(bottom, y), bottom);
  };
  const I front[3] = {v[0].z >= near, v[1].z >= near, v[2].z >= near};
  for (int i = 0; i < 3; ++i) add(front[i], v[i].x * w[i], v[i].y * w[i]);
  if (any(~(front[0] & front[1] & front[2]))) {
    for (int i = 0; i < 3; ++i) {
      const Vecs &a = v[i], along = v[(i + 1) % 3] - a;
      const Vecs cut = (a + along * ((near - a.z) / along.z)) * (1 / near);
      const I crosses = front[i] ^ front[(i + 1) % 3];
      add(crosses, cut.x - 1, cut.y - 1);
      add(crosses, cut.x + 1, cut.y + 1);
    }
  }
  const float margin = reach + 1e-3f;
  return grid.cover(left - margin, right + margin, top - margin, bottom + margin);
}

// Moves a corner that is in front of the camera to OpenGL's grid of subpixels.
INLINE Vecs snap(const Vecs& v, float near) {
  auto to_grid = [&](F x) { return floor(x / v.z * kSubpixels + 0.5f) * (1 / kSubpixels); };
  return select(v.z >= near, Vecs{to_grid(v.x), to_grid(v.y), all(1.f)}, v);
}

// Returns which lanes may cover a sample. With `snaps` the outline is OpenGL's, and the depth is still the true one.
INLINE unsigned set_up(const Vecs (&v)[3], float near, const Grid& grid, float reach, bool both_sides, bool snaps,
                       Triangles& out) {
  auto normal_of = [](const Vecs(&c)[3]) { return cross(c[1] - c[0], c[2] - c[0]); };
  Vecs outline[3] = {v[0], v[1], v[2]};
  if (snaps)
    for (Vecs& corner : outline) corner = snap(corner, near);
  const F turn = dot(normal_of(outline), outline[0]);
  const I facing = (both_sides ? abs(turn) : -turn) > 0;
  if (!any(facing)) return 0;
  const F w[3] = {1 / max(v[0].z, near / 2), 1 / max(v[1].z, near / 2), 1 / max(v[2].z, near / 2)};
  out.cover = bound_triangles(v, w, near, grid, reach + (snaps ? 1 / kSubpixels : 0));
  const unsigned lanes = bits(out.cover.any & facing);
  if (!lanes) return 0;
  const F sign = select(turn < 0, all(-1.f), all(1.f));
  // Sum times difference is exactly opposite for the neighbour across the edge, so no pixel falls between them.
  for (int i = 0; i < 3; ++i)
    out.edges[i] = cross(outline[i] + outline[(i + 1) % 3], outline[(i + 1) % 3] - outline[i]) * sign;
  const Vecs normal = normal_of(v);
  out.w = normal * (1 / dot(normal, v[0]));
  out.w_low = min(min(w[0], w[1]), w[2]);
  out.w_high = max(max(w[0], w[1]), w[2]);
  return lanes;
}

// Narrows a row of blocks to those that the triangle's edges allow.
INLINE void narrow(const Triangles& t, int lane, int row, float reach, int& left, int& right) {
  float low = kBlock * left;
  float high = kBlock * right + 3.5f + reach;
  for (const Vecs& edge : t.edges) {
    const float a = edge.x[lane];
    const float b = edge.y[lane];
    const float x = -(b * (kBlock * row + (b > 0 ? 3.5f + reach : 0.5f - reach)) + edge.z[lane]) / a;
    low = a > 0 && x - 0.01f > low ? x - 0.01f : low;
    high = a < 0 && x + 0.01f < high ? x + 0.01f : high;
  }
  if (low > high) {
    right = -1;
  } else {
    left = std::max(left, int(low + 0.49f - reach) / kBlock);
    right = std::min(right, int(std::max(high - 0.49f + reach, 0.f)) / kBlock);
  }
}

// Draws one triangle at the first `kSamples` samples. If it is `kClipped`, it may cross the near or the far plane.
template <Pass pass, int kSamples, bool kClipped>
INLINE void fill(const Triangles& t, int lane, int32_t id, const Camera& camera, const Wide* behind, Surface& surface) {
  const Samples& samples = surface.samples;
  const Vecs* const functions[] = {&t.edges[0], &t.edges[1], &t.edges[2], &t.w};
  WideVecs spread[4];
  alignas(64) float steps[4][2 * kLanes];  // what each function gains from a pixel's centre to each sample
  for (int k = 0; k < 4; ++k) {
    const Vecs& f = *functions[k];
    spread[k] = {wide(f.x[lane]), wide(f.y[lane]), wide(f.z[lane])};
    for (int s = 0; kSamples > 1 && s < kSamples; s += kLanes * kVectorsInWide)
      *reinterpret_cast<Wide*>(steps[k] + s) =
          fma(spread[k].x, load<Wide>(samples.x + s), spread[k].y * load<Wide>(samples.y + s));
  }
  asm("" : "+m"(steps));  // or the compiler takes each step out of its vector by shuffling, which is slower
  const Wide w_low = wide(t.w_low[lane]);
  const Wide w_high = wide(t.w_high[lane]);
  const float w_near = 1 / camera.near;
  const float w_far = 1 / camera.far;
  const Rect rect = t.cover[lane];
  const Grid grid = surface.grid;
  const int stride = pass == Pass::kPeel ? samples.count : kSamples;
  const float reach = samples.reach();
  Wide* const all_depths = surface.depths.data();
  WideInts* const all_ids = surface.triangles.data();
  for (int row = rect.top; row <= rect.bottom; ++row) {
    int left = rect.left;
    int right = rect.right;
    if (right - left > (kSamples > 1 ? 1 : 3)) narrow(t, lane, row, reach, left, right);
    for (int column = left; column <= right; ++column) {
      for (int half = 0; half < kWidesInBlock; ++half) {
        const int i = grid.first_wide(column, row) + half;
        const Wide x = Grid::x<Wide>(column);
        const Wide y = Grid::y<Wide>(row) + 2.f * half;
        Wide at_centre[4];
        for (int k = 0; k < 4; ++k) at_centre[k] = fma(spread[k].x, x, fma(spread[k].y, y, spread[k].z));
        Wide* const depths = all_depths + size_t(i) * stride;
#pragma GCC unroll 16
        for (int s = 0; s < kSamples; ++s) {
          auto at = [&](int k) { return at_centre[k] + (s == 0 ? 0 : steps[k][s]); };
          // The edges' signs make `w` negative outside the triangle, which is quicker than comparing each.
          const WideInts outside = ((WideInts)at(0) | (WideInts)at(1) | (WideInts)at(2)) & INT32_MIN;
          Wide w = (Wide)((WideInts)min(max(at(3), w_low), w_high) | outside);
          if (kClipped) w = keep((w <= w_near) & (w >= w_far), w);
          if (pass == Pass::kPeel && s == 0) w = keep(w < behind[i], w);
          const Wide old = depths[s];
          if constexpr (pass != Pass::kShadow) {
            WideInts& ids = all_ids[size_t(i) * stride + s];
            ids = select(w > old * (1 - kCoincident), wide(id), ids);
          }
          depths[s] = max(w, old);
        }
      }
    }
  }
}

// In a layer of transparency, only opaque triangles are drawn off the pixels' centres. See xla/meshes/rasterize.py.
template <Pass pass>
INLINE void fill_lanes(const Triangles& t, unsigned lanes, int32_t first_id, const Part& part, const Camera& camera,
                       const Wide* behind, Surface& surface) {
  const int samples =
      pass == Pass::kShadow || (pass == Pass::kPeel && part.alpha < kOpaque) ? 1 : surface.samples.count;
  auto with = [&](auto count) {
    if (lanes & bits((t.w_high > 1 / camera.near) | (t.w_low < 1 / camera.far)))
      each_bit(lanes, [&](int lane) { fill<pass, count(), true>(t, lane, first_id + lane, camera, behind, surface); });
    else
      each_bit(lanes, [&](int lane) { fill<pass, count(), false>(t, lane, first_id + lane, camera, behind, surface); });
  };
  if (samples == 1)
    with(std::integral_constant<int, 1>());
  else if (samples == 5)
    with(std::integral_constant<int, 5>());
  else
    with(std::integral_constant<int, kMostSamples>());
}

// A transparent triangle at a pixel's centre takes the whole pixel.
inline void spread_transparent_centres(Span<const Part> parts, Surface& surface) {
  for (int i = 0; i < surface.grid.wides() * kVectorsInWide; ++i) {
    const F w = surface.w(i);
    const I triangle = surface.triangle(i);
    const I is_transparent = each_lane<I>(
        [&](int k) { return -(w[k] > 0 && parts[surface.drawn[triangle[k] / kCluster].part].alpha < kOpaque); });
    for (int s = 1; s < surface.samples.count && any(is_transparent); ++s) {
      as_vectors(surface.depths.data())[surface.place(i, s)] = select(is_transparent, w, surface.w(i, s));
      as_vectors(surface.triangles.data())[surface.place(i, s)] =
          select(is_transparent, triangle, surface.triangle(i, s));
    }
  }
}

template <Pass pass>
STAGE void rasterize(const Meshes& meshes, Span<const Part> parts, const Camera& camera, const Grid& grid,
                     float tolerance, const Samples& samples, const Wide* behind, Surface& surface) {
  choose_meshlets(meshes, parts, camera, grid, tolerance, pass == Pass::kShadow, surface.drawn);
  surface.grid = grid;
  surface.samples = surface.drawn.empty() ? Samples() : samples;
  surface.depths.assign(size_t(grid.wides()) * surface.samples.count, Wide{});
  if (pass != Pass::kShadow && surface.triangles.size() < surface.depths.size())
    surface.triangles.resize(surface.depths.size());
  const Mat intrinsics{{camera.fx, 0, camera.cx}, {0, camera.fy, camera.cy}, {0, 0, 1}};
  Affine to_screen{};
  for (int d = 0, part = -1; d < int(surface.drawn.size()); ++d) {
    if (surface.drawn[d].part != part) {
      const Affine to_camera = part_to_camera(parts[part = surface.drawn[d].part], camera);
      to_screen = {intrinsics.times(to_camera.linear), intrinsics(to_camera.shift)};
    }
    const Meshlet& meshlet = meshes.meshlets[surface.drawn[d].meshlet];
    for (int first = 0; first < kCluster; first += kLanes) {
      Vecs v[3];
      for (int i = 0; i < 3; ++i) v[i] = to_screen(load3(&meshlet.corners[i][0][first], kCluster));
      Triangles triangles;
      const bool both_sides = pass == Pass::kShadow && parts[part].casts > 1;
      const unsigned lanes =
          set_up(v, camera.near, grid, samples.reach(), both_sides, pass != Pass::kShadow && tolerance < 0, triangles);
      if (lanes) fill_lanes<pass>(triangles, lanes, d * kCluster + first, parts[part], camera, behind, surface);
    }
  }
  if (pass == Pass::kPeel && surface.samples.count > 1) spread_transparent_centres(parts, surface);
}

}  // namespace mjxsim
