// Stage: the nearest triangle at each pixel. Corners stay homogeneous, so the near plane needs no cutting.
#pragma once

#include "meshlets.h"

namespace mjxsim {

struct Surface {
  Grid grid;
  std::vector<Wide> depths;         // inverse depth; 0 for nothing
  std::vector<WideInts> triangles;  // 32 * (index in `drawn`) + index in the meshlet; valid where there is a depth
  std::vector<Drawn> drawn;

  INLINE F w(int vector) const { return as_vectors(depths.data())[vector]; }
  INLINE I triangle(int vector) const { return as_vectors(triangles.data())[vector]; }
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
INLINE Grid::Cover bound_triangles(const Vecs (&v)[3], const F (&w)[3], float near, const Grid& grid) {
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
  return grid.cover(left - 1e-3f, right + 1e-3f, top - 1e-3f, bottom + 1e-3f);
}

// Returns which lanes may cover a pixel.
INLINE unsigned set_up(const Vecs (&v)[3], float near, const Grid& grid, bool both_sides, Triangles& out) {
  const Vecs normal = cross(v[1] - v[0], v[2] - v[0]);
  const F det = dot(normal, v[0]);
  const I facing = (both_sides ? abs(det) : -det) > 0;
  if (!any(facing)) return 0;
  const F w[3] = {1 / max(v[0].z, near / 2), 1 / max(v[1].z, near / 2), 1 / max(v[2].z, near / 2)};
  out.cover = bound_triangles(v, w, near, grid);
  const unsigned lanes = bits(out.cover.any & facing);
  if (!lanes) return 0;
  const F sign = select(det < 0, all(-1.f), all(1.f));
  // Sum times difference is exactly opposite for the neighbour across the edge, so no pixel falls between them.
  for (int i = 0; i < 3; ++i) out.edges[i] = cross(v[i] + v[(i + 1) % 3], v[(i + 1) % 3] - v[i]) * sign;
  out.w = normal * (1 / det);
  out.w_low = min(min(w[0], w[1]), w[2]);
  out.w_high = max(max(w[0], w[1]), w[2]);
  return lanes;
}

// Narrows a row of blocks to those that the triangle's edges allow.
INLINE void narrow(const Triangles& t, int lane, int row, int& left, int& right) {
  float low = kBlock * left;
  float high = kBlock * right + 3.5f;
  for (const Vecs& edge : t.edges) {
    const float a = edge.x[lane];
    const float b = edge.y[lane];
    const float x = -(b * (kBlock * row + (b > 0 ? 3.5f : 0.5f)) + edge.z[lane]) / a;
    low = a > 0 && x - 0.01f > low ? x - 0.01f : low;
    high = a < 0 && x + 0.01f < high ? x + 0.01f : high;
  }
  if (low > high) {
    right = -1;
  } else {
    left = int(low + 0.49f) / kBlock;
    right = int(std::max(high - 0.49f, 0.f)) / kBlock;
  }
}

template <Pass pass>
INLINE void fill(const Triangles& t, int lane, int32_t id, const Camera& camera, const Wide* behind, Surface& surface) {
  auto spread = [lane](const Vecs& v) { return WideVecs{wide(v.x[lane]), wide(v.y[lane]), wide(v.z[lane])}; };
  const WideVecs e0 = spread(t.edges[0]);
  const WideVecs e1 = spread(t.edges[1]);
  const WideVecs e2 = spread(t.edges[2]);
  const WideVecs plane = spread(t.w);
  const float w_low = t.w_low[lane];
  const float w_high = t.w_high[lane];
  const float w_near = 1 / camera.near;
  const float w_far = 1 / camera.far;
  const Rect rect = t.cover[lane];
  const Grid grid = surface.grid;
  Wide* const depths = surface.depths.data();
  WideInts* const ids = surface.triangles.data();
  for (int row = rect.top; row <= rect.bottom; ++row) {
    int left = rect.left;
    int right = rect.right;
    if (right - left > 3) narrow(t, lane, row, left, right);
    for (int column = left; column <= right; ++column) {
      for (int half = 0; half < kWidesInBlock; ++half) {
        const int i = grid.first_wide(column, row) + half;
        const Wide x = Grid::x<Wide>(column);
        const Wide y = Grid::y<Wide>(row) + 2.f * half;
        auto at = [&](const WideVecs& f) { return fma(f.x, x, fma(f.y, y, f.z)); };
        const Wide w = clamp(at(plane), w_low, w_high);
        const Wide old = depths[i];
        WideInts hit = (min(min(at(e0), at(e1)), at(e2)) >= 0) & (w <= w_near);
        if constexpr (pass == Pass::kPeel) hit &= w < behind[i];
        if constexpr (pass != Pass::kShadow) {
          hit &= (w >= w_far) & (w > old * (1 - kCoincident));
          ids[i] = select(hit, wide(id), ids[i]);
        }
        depths[i] = max(keep(hit, w), old);
      }
    }
  }
}

template <Pass pass>
STAGE void rasterize(const Meshes& meshes, Span<const Part> parts, const Camera& camera, const Grid& grid,
                     float tolerance, const Wide* behind, Surface& surface) {
  surface.grid = grid;
  surface.depths.assign(grid.wides(), Wide{});
  if (pass != Pass::kShadow) surface.triangles.resize(grid.wides());
  choose_meshlets(meshes, parts, camera, grid, tolerance, pass == Pass::kShadow, surface.drawn);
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
      each_bit(set_up(v, camera.near, grid, pass == Pass::kShadow && parts[part].casts > 1, triangles),
               [&](int lane) { fill<pass>(triangles, lane, d * kCluster + first + lane, camera, behind, surface); });
    }
  }
}

}  // namespace mjxsim
