// Kernel: the colour of each pixel's triangles, and the sky. Points are along the world's axes, from the eye.
#pragma once

#include "shadows.cuh"

DEVICE float power(float base, float exponent) { return exp2f(exponent * log2f(fmaxf(base, 1e-30f))); }

// The bit of a texel at which three channels start. Alpha comes as the first of three.
enum class Channels { kColor = 0, kAlpha = 24 };

DEVICE Vec bilinear(const int* texels, const Mip& mip, int face, float s, float t, bool repeat, Channels channels) {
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
    const int word = texels[mip.first + face * mip.face_stride + row * mip.width + column] >> int(channels);
    return Vec{float(word & 255), float(word >> 8 & 255), float(word >> 16 & 255)};
  };
  return mix(mix(texel(x.low, y.low), texel(x.high, y.low), x.weight),
             mix(texel(x.low, y.high), texel(x.high, y.high), x.weight), y.weight);
}

// The colour at coordinates `at`, given those of the pixels to the right and below.
DEVICE Vec sample(const Call& call, float texture, bool cube, Vec at, Vec right, Vec below,
                  Channels channels = Channels::kColor) {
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
  auto look_up = [&](int index) {
    return bilinear(call.texels.data, mips.level[index], face, at.x, at.y, !cube, channels);
  };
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
DEVICE Vec shade_triangle(const Call& call, int world, int triangle, float w, float x, float y, float& alpha) {
  const Camera& camera = *call.camera.of(world);
  const Slot slot = call.slots[triangle / kCluster];
  const Part& part = call.parts.of(world)[slot.part];
  const int index = triangle % kCluster;
  const float* const attributes =
      &call.attributes[((long long)slot.meshlet * kCluster + index) * call.attributes.columns];
  auto local = [&](int k) { return load3(&call.corners[slot.meshlet].corners[k][0][index], kCluster); };
  auto corner = [&](int k) { return part.rotation(local(k) * part.scale) + (part.position - camera.position); };
  // The normal of the plane through the eye and the edge opposite each corner.
  auto side = [](Vec a, Vec b) { return cross(a, b - a); };
  const Mat sides{side(corner(1), corner(2)), side(corner(2), corner(0)), side(corner(0), corner(1))};
  auto weights_at = [&](float px, float py) {
    const Vec e = sides(camera.ray(px, py));
    return e * (1 / fminf(e.x + e.y + e.z, -1e-30f));
  };
  const Vec exact = weights_at(x, y);
  const Vec flat = normalize(cross(corner(1) - corner(0), corner(2) - corner(0)));

  Vec texel{1, 1, 1};
  alpha = part.alpha;
  if (part.texture >= 0) {
    auto place = [&](int k) {
      const bool given = part.mapping == kExplicit && call.attributes.columns == 15;
      const Vec uv = given ? Vec{attributes[9 + 2 * k], attributes[10 + 2 * k], 0} : local(k);
      return uv * part.texture_scale + Vec{1, 1, 1} * part.texture_offset;
    };
    const Mat uv{place(0), place(1), place(2)};
    const Mat at{uv.inverse(exact), uv.inverse(weights_at(x + 1, y)), uv.inverse(weights_at(x, y + 1))};
    auto look_up = [&](Channels channels) {
      return sample(call, part.texture, part.mapping == kCube, at.x, at.y, at.z, channels);
    };
    if (part.alpha < kOpaque) alpha *= look_up(Channels::kAlpha).x;
    texel = look_up(Channels::kColor);
  }

  // MuJoCo draws one pass for the lights without shadows and adds one for each other light, clamping each. Every pass
  // works its corners out again, since registers cannot hold them through a shadow's look-up.
  const int shadowed = part.alpha < kOpaque ? 0 : call.shadows.rows;
  Vec color{0, 0, 0};
#pragma unroll 1
  for (int pass = -1; pass < shadowed; ++pass) {
    load_again();
    const float reaching = pass < 0 ? 1 : lit(call, world, pass, camera.ray(x, y) * (1 / w), flat);
#pragma unroll 1
    for (int k = 0; k < 3; ++k) {
      load_again();
      const Vec shrink{1 / part.scale.x, 1 / part.scale.y, 1 / part.scale.z};
      const Vec normal = normalize(part.rotation(load3(attributes + 3 * k, 1) * shrink));
      Vec sum = part.rgb * (pass < 0 ? part.emission : 0);
      for (int l = pass < 0 ? shadowed : pass; l < (pass < 0 ? call.lights.rows : pass + 1); ++l)
        sum = sum + reflect(call.lights.of(world)[l], camera.position, part, corner(k), normal);
      color = color + saturated(sum) * (clamp(k == 0 ? exact.x : k == 1 ? exact.y : exact.z, 0, 1) * reaching);
    }
  }
  return saturated(color * texel);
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

// The samples of one pixel that its one or two fragments stand for, as bits. xla/meshes/coverage.py explains them.
struct Coverage {
  unsigned first, second;
};

DEVICE Coverage find_coverage(const Call& call, int world, const Hit* hits) {
  unsigned covered = 0, other_parts = 0, other_triangles = 0;
  int first = -1, first_part = -1;
#pragma unroll 1
  for (int s = 0; s < call.hits.rows; ++s) {
    const int triangle = hits[s * call.hits.columns].triangle();
    if (triangle < 0) continue;
    covered |= 1 << s;
    if (triangle == first) continue;
    const int part = call.slots[triangle / kCluster].part;
    if (first >= 0) {
      other_triangles |= 1 << s;
      other_parts |= (part != first_part) << s;
    } else if (call.behind.rows && call.parts.of(world)[part].alpha < kOpaque) {
      return {(1u << call.hits.rows) - 1, 0};  // a transparent triangle at the centre takes the whole pixel
    } else {
      first = triangle;
      first_part = part;
    }
  }
  const unsigned second = other_parts ? other_parts : other_triangles;
  return {covered & ~second, second};
}

constexpr int kShadeThreads = 128;

// Grid: (pixels / kShadeThreads, worlds).
extern "C" __global__ void __launch_bounds__(kShadeThreads, 8) shade(const __grid_constant__ Call call) {
  const int world = blockIdx.y;
  const int pixel = blockIdx.x * kShadeThreads + threadIdx.x;
  if (pixel >= call.hits.columns) return;
  const Hit* const hits = call.hits.of(world) + pixel;
  Shaded& out = call.shaded.of(world)[pixel];
  const Coverage coverage = find_coverage(call, world, hits);
  const int covered = __popc(coverage.first | coverage.second);
  const int centre = hits->triangle();
  out = {{0, 0, 0},
         1,
         covered ? hits[(__ffs(coverage.first) - 1) * call.hits.columns].w() : 0,
         float(call.hits.rows - covered) / call.hits.rows,
         hits->w(),
         centre >= 0 ? call.slots[centre / kCluster].part : -1};
  if (!covered || !(call.rgb.rows || call.color.rows)) return;

  const float x = pixel % call.settings.width + 0.5f;
  const float y = pixel / call.settings.width + 0.5f;
#pragma unroll 1
  for (unsigned samples = coverage.first; samples; samples = samples == coverage.first ? coverage.second : 0) {
    load_again();
    const int triangle = hits[(__ffs(samples) - 1) * call.hits.columns].triangle();
    Vec middle{0, 0, 0};  // of the triangle's own samples: right, down and inverse depth
    int own = 0;
#pragma unroll 1
    for (unsigned some = samples; some; some &= some - 1) {
      const int s = __ffs(some) - 1;
      const Hit hit = hits[s * call.hits.columns];
      if (hit.triangle() != triangle) continue;
      middle = middle + Vec{call.settings.coverage_offsets[s][0], call.settings.coverage_offsets[s][1], hit.w()};
      ++own;
    }
    middle = middle * (1.f / own);
    float alpha;
    const Vec color = shade_triangle(call, world, triangle, middle.z, x + middle.x, y + middle.y, alpha);
    out.color = out.color + color * (float(__popc(samples)) / covered);
    if (samples & 1) out.alpha = alpha;
  }
  const Sky& sky = *call.sky.of(world);
  if (sky.texture >= 0) out.color = add_sky(call, sky, *call.camera.of(world), out.color, out.w, x, y);
  out.color = out.color * (1 - out.open);
}
