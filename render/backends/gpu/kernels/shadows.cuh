// Looking points up in the shadow maps. Points and normals are along the world's axes, from the eye.
#pragma once

#include "types.cuh"

// The share of the four texels about a point, in the light's frame, that do not block it.
DEVICE float look_up(const Camera& light, const float* map, int size, Vec p, float texel) {
  const float x = p.x / p.z * light.fx + light.cx - 0.5f;
  const float y = p.y / p.z * light.fy + light.cy - 0.5f;
  const float left = floorf(x);
  const float top = floorf(y);
  const float own = 1 / (p.z - texel * kDepthBias);
  auto index = [size](float place) { return int(clamp(place, 0, size - 1)); };
  auto row = [&](int first) {
    return mix(map[first + index(left)] <= own, map[first + index(left + 1)] <= own, x - left);
  };
  return mix(row(index(top) * size), row(index(top + 1) * size), y - top);
}

// How much of a map's light reaches a point's pixel, from 0 to 1, or -1 outside the map.
DEVICE float lit_by(const Camera& light, const float* map, const Settings& settings, const Camera& eye, Vec point,
                    Vec normal) {
  const int size = settings.shadow_size;
  Vec p = light.rotation(point + (eye.position - light.position));
  const float texel = p.z / fminf(light.fx, light.fy);
  p = p + light.rotation(normal) * (texel * kNormalBias);
  const float x = p.x / p.z * light.fx + light.cx;
  const float y = p.y / p.z * light.fy + light.cy;
  const float depth = dot(eye.rotation.z, point);
  const float pixel = depth / (eye.focal() * texel);  // in texels
  const float margin = settings.coverage_samples > 1 ? pixel / 2 : 0;
  if (!(p.z > light.near && x >= -margin && y >= -margin && x < size + margin && y < size + margin)) return -1;

  const float narrowing = kShadowSharp / pixel;
  const float spread = settings.coverage_samples > 1 ? sqrtf(fmaxf(1 - narrowing * narrowing, 0)) : 0;
  // From the point to those of the next pixels, in the surface's plane.
  const Vec ray = point * (1 / depth);
  const float facing = dot(normal, ray);
  auto along = [&](Vec axis, float focal) {
    const float unbounded = dot(axis, normal) * facing / fmaxf(facing * facing, 1e-12f);
    const float slant = clamp(unbounded, -kShadowSlant, kShadowSlant);
    return light.rotation((axis - ray * slant) * (spread * depth / focal));
  };
  const Vec right = along(eye.rotation.x, eye.fx);
  const Vec down = along(eye.rotation.y, eye.fy);
  const int taps = spread > 0 ? 4 : 1;
  float sum = 0;
  float across = kShadowTapX, below = kShadowTapY;
#pragma unroll 1
  for (int tap = 0; tap < taps; ++tap) {
    sum += look_up(light, map, size, p + right * across + down * below, texel);
    const float turned = -below;
    below = across;
    across = turned;
  }
  return sum / taps;
}

// Whether a scanned table keeps the light off a point in the world.
DEVICE bool is_sheltered(const Light& light, Vec p) {
#pragma unroll 1
  for (const auto& plane : light.shelter)
    if (!(dot(Vec{plane[0], plane[1], plane[2]}, p) + plane[3] > 0)) return false;
  return true;
}

DEVICE float lit(const Call& call, int world, int light, Vec point, Vec normal) {
  float share = -1;
#pragma unroll 1
  for (int wide = 0; share < 0 && wide <= (light < call.wide_shadows.rows); ++wide) {
    load_again();
    const Camera& camera = (wide ? call.wide_shadows.of(world) : call.shadows.of(world))[light];
    const float* const map = call.maps.of(world) + (wide * call.shadows.rows + light) * call.maps.columns;
    share = lit_by(camera, map, call.settings, *call.camera.of(world), point, normal);
  }
  return share < 0 ? 1 : share;
}
