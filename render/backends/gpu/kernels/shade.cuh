// One pixel's triangle, shadows and sky, as the cpu backend has them. Points are along the world's axes, from the eye.
#pragma once

#include "types.cuh"

DEVICE float mix(float a, float b, float weight) { return a + (b - a) * weight; }
DEVICE Vec mix(Vec a, Vec b, float weight) { return a + (b - a) * weight; }
DEVICE float power(float base, float exponent) { return exp2f(exponent * log2f(fmaxf(base, 1e-30f))); }

// How much of a map's light reaches a point, from 0 to 1, or -1 outside the map.
DEVICE float lit_by(const Camera& light, const float* map, int size, Vec eye, Vec point, Vec normal, float blur) {
  Vec p = light.rotation(point + (eye - light.position));
  const float texel = p.z / fminf(light.fx, light.fy);
  p = p + light.rotation(normal) * (texel * kNormalBias);
  const float w = 1 / p.z;
  const float x = p.x * w * light.fx + light.cx;
  const float y = p.y * w * light.fy + light.cy;
  if (!(p.z > light.near && x >= 0 && y >= 0 && x < size && y < size)) return -1;
  struct Taps {
    int low, high;
    float weight;
  };
  auto taps = [&](float place, float focal) {
    const int exponent = __float_as_int(clamp(blur * w * (1.5f * focal), 1, size / 16.f)) & 0x7F800000;
    const float pitch = __int_as_float(exponent);
    const float at = (place - 0.5f) * __int_as_float(0x7F000000 - exponent);
    const float low = floorf(at);
    return Taps{int(clamp(low * pitch, 0, size - 1)), int(clamp((low + 1) * pitch, 0, size - 1)), at - low};
  };
  const Taps u = taps(x, light.fx);
  const Taps v = taps(y, light.fy);
  const float own = 1 / (p.z - texel * kDepthBias);
  auto row = [&](int r) { return mix(map[r * size + u.low] <= own, map[r * size + u.high] <= own, u.weight); };
  return mix(row(v.low), row(v.high), v.weight);
}

DEVICE float lit(const Call& call, int world, int light, Vec point, Vec normal, float blur) {
  const int size = call.settings.shadow_size;
  const Vec eye = call.camera.of(world)->position;
  const float* const map = call.maps.of(world) + light * size * size;
  float share = lit_by(call.shadows.of(world)[light], map, size, eye, point, normal, blur);
  if (share < 0 && light < call.wide_shadows.rows)
    share = lit_by(call.wide_shadows.of(world)[light], map + call.shadows.rows * size * size, size, eye, point, normal,
                   blur);
  return share < 0 ? 1 : share;
}

DEVICE Vec bilinear(const int* texels, const Mip& mip, int face, float s, float t, bool repeat) {
  struct Axis {
    int low, high;
    float weight;
  };
  auto axis = [repeat](float u, int size) {
    const float x = clamp(repeat ? u - floorf(u) : u, 0, 1) * size - 0.5f;
    const int low = int(floorf(x));
    return Axis{low < 0 ? (repeat ? size - 1 : 0) : low, low + 1 >= size ? (repeat ? 0 : size - 1) : low + 1, x - low};
  };
  const Axis x = axis(s, mip.width);
  const Axis y = axis(t, mip.height);
  auto texel = [&](int column, int row) {
    const int word = texels[mip.first + face * mip.face_stride + row * mip.width + column];
    return Vec{float(word & 255), float(word >> 8 & 255), float(word >> 16)};
  };
  return mix(mix(texel(x.low, y.low), texel(x.high, y.low), x.weight),
             mix(texel(x.low, y.high), texel(x.high, y.high), x.weight), y.weight);
}

// The colour at coordinates `at`, given those of the pixels to the right and below.
DEVICE Vec sample(const Call& call, float texture, bool cube, Vec at, Vec right, Vec below) {
  if (!(texture >= 0 && texture < call.mips.rows)) return {1, 1, 1};
  const Mips& mips = call.mips[int(texture)];
  int face = 0;
  if (cube) {
    const Vec size = absolute(at);
    const int axis = size.x >= size.y && size.x >= size.z ? 0 : size.y >= size.z ? 1 : 2;
    auto pick = [axis](float x, float y, float z) { return axis == 0 ? x : axis == 1 ? y : z; };
    const float sign = pick(at.x, at.y, at.z) < 0 ? -1 : 1;
    auto on_face = [&](Vec v) {
      const float half = 0.5f / fmaxf(pick(v.x, v.y, v.z) * sign, 1e-20f);
      return Vec{pick(-sign * v.z, v.x, sign * v.x) * half + 0.5f, pick(-v.y, sign * v.z, -v.y) * half + 0.5f, 0};
    };
    face = 2 * axis + (sign < 0);
    at = on_face(at);
    right = on_face(right);
    below = on_face(below);
  }
  auto stride = [&](Vec next) {
    const float s = (next.x - at.x) * mips.level[0].width;
    const float t = (next.y - at.y) * mips.level[0].height;
    return s * s + t * t;
  };
  const float level = clamp(0.5f * log2f(fmaxf(fmaxf(stride(right), stride(below)), 1)), 0, kMipLevels - 2);
  auto look_up = [&](int index) { return bilinear(call.texels.data, mips.level[index], face, at.x, at.y, !cube); };
  const int fine = int(level);
  return (level > fine ? mix(look_up(fine), look_up(fine + 1), level - fine) : look_up(fine)) * (1 / 255.f);
}

DEVICE Vec reflect(const Light& light, Vec eye, const Part& part, Vec position, Vec normal) {
  Vec to_light = light.direction * -1;
  float strength = 1;
  if (light.directional == 0) {
    const Vec offset = light.position - eye - position;
    const float square = fmaxf(dot(offset, offset), 1e-24f);
    const float distance = sqrtf(square);
    to_light = offset * (1 / distance);
    const float along = -dot(to_light, light.direction);
    const float fade = dot(light.attenuation, {1, distance, square});
    strength = along >= light.cos_cutoff ? power(along, light.exponent) / fmaxf(fade, 1e-12f) : 0;
  }
  const float facing = dot(normal, to_light);
  Vec color = part.rgb * (light.ambient + light.diffuse * fmaxf(facing, 0));
  if (facing > 0 && part.specular * (light.specular.x + light.specular.y + light.specular.z) > 0) {
    const float highlight = power(dot(normal, normalize(to_light - normalize(position))), part.shininess);
    color = color + light.specular * (highlight * part.specular);
  }
  return color * strength;
}

// Blinn-Phong at the corners, as MuJoCo's classic renderer does it.
DEVICE Vec shade(const Call& call, int world, int triangle, float w, float x, float y) {
  const Camera& camera = *call.camera.of(world);
  const Slot slot = call.slots[triangle / kCluster];
  const Part& part = call.parts.of(world)[slot.part];
  const int index = triangle % kCluster;
  const float* const attributes =
      &call.attributes[((long long)slot.meshlet * kCluster + index) * call.attributes.columns];
  auto local = [&](int k) { return load3(&call.corners[slot.meshlet].corners[k][0][index], kCluster); };
  Vec corners[3], normals[3];
#pragma unroll
  for (int k = 0; k < 3; ++k) {
    const Vec shrink{1 / part.scale.x, 1 / part.scale.y, 1 / part.scale.z};
    corners[k] = part.rotation(local(k) * part.scale) + (part.position - camera.position);
    normals[k] = normalize(part.rotation(load3(attributes + 3 * k, 1) * shrink));
  }
  auto weights_at = [&](float px, float py) {
    const Vec direction = camera.ray(px, py);
    auto side = [&](Vec a, Vec b) { return dot(cross(a, b - a), direction); };
    const Vec e{side(corners[1], corners[2]), side(corners[2], corners[0]), side(corners[0], corners[1])};
    return e * (1 / fminf(e.x + e.y + e.z, -1e-30f));
  };
  const Vec exact = weights_at(x, y);
  const Vec weights = saturated(exact);
  // MuJoCo draws one pass for the lights without shadows and adds one for each other light, clamping each.
  auto pass = [&](Vec base, int from, int to) {
    Vec sums[3] = {base, base, base};
    for (int l = from; l < to; ++l)
#pragma unroll
      for (int k = 0; k < 3; ++k)
        sums[k] = sums[k] + reflect(call.lights.of(world)[l], camera.position, part, corners[k], normals[k]);
    return Mat{saturated(sums[0]), saturated(sums[1]), saturated(sums[2])}.inverse(weights);
  };
  const int shadowed = part.alpha < kOpaque ? 0 : call.shadows.rows;
  Vec color = pass(part.rgb * part.emission, shadowed, call.lights.rows);
  for (int l = 0; l < shadowed; ++l) {
    const Vec flat = normalize(cross(corners[1] - corners[0], corners[2] - corners[0]));
    color = color + pass({0, 0, 0}, l, l + 1) * lit(call, world, l, camera.ray(x, y) * (1 / w), flat, 0);
  }
  if (part.texture >= 0) {
    auto place = [&](int k) {
      const bool given = part.mapping == kExplicit && call.attributes.columns == 15;
      const Vec uv = given ? Vec{attributes[9 + 2 * k], attributes[10 + 2 * k], 0} : local(k);
      return uv * part.texture_scale + Vec{1, 1, 1} * part.texture_offset;
    };
    const Mat uv{place(0), place(1), place(2)};
    color = color * sample(call, part.texture, part.mapping == kCube, uv.inverse(exact),
                           uv.inverse(weights_at(x + 1, y)), uv.inverse(weights_at(x, y + 1)));
  }
  return saturated(color);
}

// `color` with MuJoCo's skybox and haze added, for a triangle at inverse depth `w`.
DEVICE Vec add_sky(const Call& call, const Sky& sky, const Camera& camera, Vec color, float w, float x, float y) {
  const Vec d = camera.ray(x, y);
  auto turned = [](Vec v) { return Vec{v.x, v.z, -v.y}; };
  if (w * sky.radius <= fmaxf(sqrtf(d.x * d.x + d.y * d.y), fabsf(d.z)))
    color = sample(call, sky.texture, true, turned(d), turned(camera.ray(x + 1, y)), turned(camera.ray(x, y + 1)));
  const float fall = -dot(d, sky.up);
  const float level = sqrtf(fmaxf(dot(d, d) - fall * fall, 1e-12f));
  const float below = fall * sky.radius / fmaxf(sky.elevation * level + fall * (sky.radius * sky.haze_depth), 1e-12f);
  if (!(sky.elevation > 0 && below > 0 && below < 1 && w * sky.radius * (1 - sky.haze_depth * below) < level))
    return color;
  return mix(color, sky.haze_color, fminf((1 - below) / fmaxf(sky.haze_peak, 1e-6f), below / (1 - sky.haze_peak)));
}
