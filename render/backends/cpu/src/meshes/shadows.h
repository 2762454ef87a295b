// Stage: a depth map from each light, and looking points up in it.
#pragma once

#include "rasterize.h"

namespace mjxsim {

class ShadowMap {
 public:
  void cast(const Meshes& meshes, const View& view, const Camera& light, const Settings& settings) {
    light_ = light;
    eye_ = *view.camera;
    from_eye_ = light.from(eye_.rotation.transposed(), eye_.position);
    antialiased_ = settings.coverage_samples > 1;
    const Grid grid(settings.shadow_size, settings.shadow_size);
    rasterize<Pass::kShadow>(meshes, view.parts, light, grid, settings.shadow_error, Samples(), nullptr, map_);
    find_nearest_casters();
  }

  // How much of the light reaches each point's pixel, from 0 to 1. Points and normals are in the picture's camera
  // frame. `covered` is set to the lanes that are in the map.
  INLINE F lit(const Vecs& point, const Vecs& normal, I& covered) const {
    Vecs p = from_eye_(point);
    const F texel = p.z * (1 / std::min(light_.fx, light_.fy));
    p = p + from_eye_.linear(normal) * (texel * kNormalBias);
    const Place centre = place(p);
    const F pixel = point.z * (1 / eye_.focal()) / texel;  // in texels
    const F low = antialiased_ ? -0.5f * pixel : F{};
    const F high = float(map_.grid.width) - low;
    covered = (p.z > light_.near) & (centre.x >= low) & (centre.y >= low) & (centre.x < high) & (centre.y < high);
    if (!any(covered)) return all(1.f);

    const F narrowing = kShadowSharp / pixel;
    const F spread = antialiased_ ? keep(covered, sqrt(max(1 - narrowing * narrowing, 0.f))) : F{};
    if (!any(spread > 0)) {
      if (!any(covered & may_be_blocked(centre, p.z - texel * kDepthBias, F{}))) return all(1.f);
      return select(covered, look_up(p, texel), all(1.f));
    }

    // From the point to those of the next pixels, in the surface's plane.
    const Vecs ray = point * (1 / point.z);
    const F facing = dot(normal, ray);
    auto along = [&](const Vec& axis, float focal) {
      const F slant = clamp(dot(axis, normal) * facing / max(facing * facing, 1e-12f), -kShadowSlant, kShadowSlant);
      return from_eye_.linear((axis - ray * slant) * (spread * point.z * (1 / focal)));
    };
    const Vecs right = along({1, 0, 0}, eye_.fx);
    const Vecs down = along({0, 1, 0}, eye_.fy);
    const Vecs a = right * kShadowTapX + down * kShadowTapY;
    const Vecs b = down * kShadowTapX - right * kShadowTapY;
    const F reach = sqrt(max(dot(a, a), dot(b, b)));
    const F nearest = p.z - reach;
    const F texels = reach * (sqrt(dot(p, p)) * light_.focal()) / keep(nearest > 0, nearest * nearest);
    if (!any(covered & may_be_blocked(centre, p.z + reach - texel * kDepthBias, texels))) return all(1.f);
    const F sum = (look_up(p + a, texel) + look_up(p - a, texel)) + (look_up(p + b, texel) + look_up(p - b, texel));
    return select(covered, sum * 0.25f, all(1.f));
  }

 private:
  static constexpr int kCell = 8;  // texels a side

  struct Place {
    F x, y;
  };

  INLINE Place place(const Vecs& p) const {
    const F w = 1 / p.z;
    return {p.x * w * light_.fx + light_.cx, p.y * w * light_.fy + light_.cy};
  }

  // The share of the four texels about a point, in the light's frame, that do not block it.
  INLINE F look_up(const Vecs& p, F texel) const {
    const Place at = place(p);
    const float last = map_.grid.width - 1;
    const F left = floor(at.x - 0.5f);
    const F top = floor(at.y - 0.5f);
    auto across = [&](F x) {
      const I column = to_int(clamp(x, 0, last));
      return (column >> 2 << 4) + (column & 3);
    };
    auto down = [&](F y) {
      const I row = to_int(clamp(y, 0, last));
      return (row >> 2) * (16 * map_.grid.columns) + ((row & 3) << 2);
    };
    const F own = 1 / (p.z - texel * kDepthBias);
    auto open = [&](I index) {
      return keep(gather(reinterpret_cast<const float*>(map_.depths.data()), index) <= own, all(1.f));
    };
    auto mix = [](F a, F b, F weight) { return a + (b - a) * weight; };
    auto row = [&](I first) {
      return mix(open(first + across(left)), open(first + across(left + 1)), at.x - 0.5f - left);
    };
    return mix(row(down(top)), row(down(top + 1)), at.y - 0.5f - top);
  }

  // False only where no texel within `texels` of a place is nearer than `depth`. Most pixels stop here.
  INLINE I may_be_blocked(const Place& at, F depth, F texels) const {
    auto cell = [&](F x) { return to_int(clamp(x * (1.f / kCell) - 0.5f, 0, cells_ - 1)); };
    const F nearest = gather(nearest_.data(), cell(at.y) * (cells_ + 1) + cell(at.x));
    return ~(texels < kCell / 2 - 1.f) | (nearest * depth > 0.999f);
  }

  // For each cell, the most inverse depth in the square of four cells whose top left it is.
  STAGE void find_nearest_casters() {
    const Grid& grid = map_.grid;
    cells_ = grid.width / kCell;
    const int stride = cells_ + 1;
    nearest_.assign(stride * stride, 0);
    static_assert(kCell == 2 * kBlock);
    for (int y = 0; y < cells_; ++y)
      for (int x = 0; x < cells_; ++x) {
        Wide most{};
        for (int row : {2 * y, 2 * y + 1})
          for (int i = 0; i < 2 * kWidesInBlock; ++i) most = max(most, map_.depths[grid.first_wide(2 * x, row) + i]);
        if (any_above(most, Wide{})) nearest_[y * stride + x] = greatest(most);
      }
    for (int step : {1, stride})
      for (int i = 0; i + step < stride * stride; ++i) nearest_[i] = std::max(nearest_[i], nearest_[i + step]);
  }

  Surface map_;
  Camera light_, eye_;
  Affine from_eye_;  // from the picture's camera to the light's
  bool antialiased_;
  int cells_;
  std::vector<float> nearest_;
};

struct Shadow {
  ShadowMap close, wide;
  bool has_wide;

  STAGE F lit(const Vecs& point, const Vecs& normal) const {
    F light = all(1.f);
    I wanted = all(-1);
    for (const ShadowMap* map : {&close, &wide}) {
      I covered;
      light = select(wanted, map->lit(point, normal, covered), light);
      wanted &= ~covered;
      if (!has_wide || !any(wanted)) break;
    }
    return light;
  }
};

inline void cast_shadows(const Meshes& meshes, const View& view, const Settings& settings,
                         std::vector<Shadow>& shadows) {
  shadows.resize(view.shadows.size);
  for (int i = 0; i < view.shadows.size; ++i) {
    shadows[i].close.cast(meshes, view, view.shadows[i], settings);
    shadows[i].has_wide = i < view.wide_shadows.size;
    if (shadows[i].has_wide) shadows[i].wide.cast(meshes, view, view.wide_shadows[i], settings);
  }
}

}  // namespace mjxsim
