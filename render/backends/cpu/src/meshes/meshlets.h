// Stage: cull meshlets and choose each part's level of detail.
#pragma once

#include "../grid.h"

namespace mjxsim {

struct Drawn {
  int32_t part, meshlet;
  int32_t first = 0, end = 0;  // the stretch of the list that holds its part
};

class Frustum {
 public:
  Frustum(const Camera& c, const Grid& grid)
      : near_(c.near),
        far_(c.far),
        sides_{unit({c.fx, 0, c.cx}), unit({-c.fx, 0, grid.width - c.cx}), unit({0, c.fy, c.cy}),
               unit({0, -c.fy, grid.height - c.cy})} {}

  bool sees(const Vec& centre, float radius) const {
    bool inside = (centre.z + radius > near_) & (centre.z - radius < far_);
    for (const Vec& side : sides_) inside &= dot(side, centre) > -radius;
    return inside;
  }

 private:
  static Vec unit(const Vec& v) { return v * (1 / std::sqrt(dot(v, v))); }
  float near_, far_;
  Vec sides_[4];
};

inline Affine part_to_camera(const Part& part, const Camera& camera) {
  const Affine rigid = camera.from(part.rotation, part.position);
  return {rigid.linear.scaled(part.scale), rigid.shift};
}

// Lists the meshlets in view, each part at its coarsest level that strays by no more than `tolerance` pixels.
STAGE inline void choose_meshlets(const Meshes& meshes, Span<const Part> parts, const Camera& camera, const Grid& grid,
                                  float tolerance, bool casters, std::vector<Drawn>& drawn) {
  const Frustum frustum(camera, grid);
  drawn.clear();
  for (int p = 0; p < parts.size; ++p) {
    const Part& part = parts[p];
    if (!((casters ? part.casts : part.alpha) > 0)) continue;
    const Affine to_camera = part_to_camera(part, camera);
    const float stretch = std::max({part.scale.x, part.scale.y, part.scale.z});
    const size_t start = drawn.size();
    // A shadow needs neither lighting nor texture.
    const int coarsest = casters ? meshes.level_count - 1 : std::min(meshes.level_count - 1, int(part.coarsest));
    for (int level = coarsest; level >= 0; --level) {
      const Range range = meshes.levels[p * meshes.level_count + level];
      const float error = meshes.errors[p * meshes.level_count + level] * stretch * camera.focal();
      bool fine = range.count > 0;
      drawn.resize(start);
      for (int m = range.first; fine && m < range.first + range.count; ++m) {
        const Vec centre = to_camera(meshes.spheres[m].centre);
        const float radius = meshes.spheres[m].radius * stretch;
        if (!frustum.sees(centre, radius)) continue;
        fine = level == 0 || error <= tolerance * std::max(centre.z - radius / 2, camera.near);
        drawn.push_back({p, m});
      }
      if (fine) break;
    }
    for (size_t d = start; d < drawn.size(); ++d) drawn[d].first = start, drawn[d].end = drawn.size();
  }
}

}  // namespace mjxsim
