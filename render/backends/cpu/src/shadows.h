// Stage: a depth map from each light, and looking points up in it.
#pragma once

#include "rasterize.h"

namespace mjxsim {

struct ShadowMap {
  Surface map;
  Camera camera;
  Affine from_eye;  // from the picture's camera to the light's

  // How much of the light reaches each point, from 0 to 1. Points and normals are in the picture's camera frame.
  // A shadow's edge is spread over about `blur` metres, or one texel if that is more.
  INLINE F lit(const Vecs& point, const Vecs& normal, F blur, I& covered) const {
    Vecs p = from_eye(point);
    const F texel = p.z * (1 / std::min(camera.fx, camera.fy));
    p = p + from_eye.linear(normal) * (texel * kNormalBias);
    const F w = 1 / p.z;
    const F x = p.x * w * camera.fx + camera.cx;
    const F y = p.y * w * camera.fy + camera.cy;
    const float size = map.grid.width;
    covered = (p.z > camera.near) & (x >= 0) & (y >= 0) & (x < size) & (y < size);
    if (!any(covered)) return all(1.f);
    struct Taps {
      I low, high;
      F weight;
    };
    auto taps = [&](F place, float focal) {
      const F pitch = (F)((I)clamp(blur * w * (1.5f * focal), 1, size / 16) & 0x7F800000);  // a power of two
      const F inverse = (F)(0x7F000000 - (I)pitch);
      const F at = (place - 0.5f) * inverse;
      const F low = floor(at);
      const F first = low * pitch;
      return Taps{to_int(clamp(first, 0, size - 1)), to_int(clamp(first + pitch, 0, size - 1)), at - low};
    };
    const Taps u = taps(x, camera.fx);
    const Taps v = taps(y, camera.fy);
    const F own = 1 / (p.z - texel * kDepthBias);
    auto open = [&](I column, I row) {
      const I index = (row >> 2) * (16 * map.grid.columns) + ((row & 3) << 2) + (column >> 2 << 4) + (column & 3);
      return keep(gather(reinterpret_cast<const float*>(map.depths.data()), index) <= own, all(1.f));
    };
    auto mix = [](F a, F b, F weight) { return a + (b - a) * weight; };
    const F upper = mix(open(u.low, v.low), open(u.high, v.low), u.weight);
    return select(covered, mix(upper, mix(open(u.low, v.high), open(u.high, v.high), u.weight), v.weight), all(1.f));
  }
};

struct Shadow {
  ShadowMap close, wide;
  bool has_wide;

  INLINE F lit(const Vecs& point, const Vecs& normal, F blur) const {
    I covered;
    const F light = close.lit(point, normal, blur, covered);
    return has_wide && any(~covered) ? select(covered, light, lit_widely(point, normal, blur)) : light;
  }

  STAGE F lit_widely(const Vecs& point, const Vecs& normal, F blur) const {
    I covered;
    return wide.lit(point, normal, blur, covered);
  }
};

inline void cast_shadows(const Meshes& meshes, const View& view, const Settings& settings,
                         std::vector<Shadow>& shadows) {
  shadows.resize(view.shadows.size);
  const Grid grid(settings.shadow_size, settings.shadow_size);
  auto cast = [&](const Camera& camera, ShadowMap& out) {
    out.camera = camera;
    out.from_eye = camera.from(view.camera->rotation.transposed(), view.camera->position);
    rasterize<Pass::kShadow>(meshes, view.parts, camera, grid, settings.shadow_error, nullptr, out.map);
  };
  for (int i = 0; i < view.shadows.size; ++i) {
    cast(view.shadows[i], shadows[i].close);
    shadows[i].has_wide = i < view.wide_shadows.size;
    if (shadows[i].has_wide) cast(view.wide_shadows[i], shadows[i].wide);
  }
}

}  // namespace mjxsim
