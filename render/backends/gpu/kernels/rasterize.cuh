// Kernels: choose the meshlets of each world's picture and shadow maps, then find the nearest triangle at each sample.
// A warp takes one meshlet and a lane one triangle.
#pragma once

#include "types.cuh"

constexpr int kRasterThreads = 256;
constexpr int kSmallTriangle = 32;  // pixels in its box, up to which one lane fills a triangle alone

DEVICE Affine part_to_camera(const Part& part, const Camera& camera) {
  const Affine rigid = camera.from(part.rotation, part.position);
  return {rigid.linear.scaled(part.scale), rigid.shift};
}

DEVICE bool sees(const Camera& c, int width, int height, Vec centre, float radius) {
  return centre.z + radius > c.near && centre.z - radius < c.far && dot(normalize({c.fx, 0, c.cx}), centre) > -radius &&
         dot(normalize({-c.fx, 0, width - c.cx}), centre) > -radius &&
         dot(normalize({0, c.fy, c.cy}), centre) > -radius &&
         dot(normalize({0, -c.fy, height - c.cy}), centre) > -radius;
}

// One warp lists a part's meshlets in view, at its coarsest level that strays by no more than `tolerance` pixels.
DEVICE void list_meshlets(const Call& call, int p, const Part& part, int coarsest, const Camera& camera, int width,
                          int height, float tolerance, int* drawn, int* count) {
  const int lane = threadIdx.x % 32;
  const int levels = call.levels.columns;
  const Affine to_camera = part_to_camera(part, camera);
  const float stretch = fmaxf(fmaxf(part.scale.x, part.scale.y), part.scale.z);
  int index = min(levels - 1, coarsest);
  for (; index > 0; --index) {
    const Level level = call.levels[p * levels + index];
    const float error = call.errors[p * levels + index] * stretch * camera.focal();
    bool fine = level.count > 0;
    for (int first = 0; fine && first < level.count; first += 32) {
      const Sphere sphere = call.spheres[level.first_meshlet + min(first + lane, level.count - 1)];
      const Vec centre = to_camera(sphere.centre);
      const float radius = sphere.radius * stretch;
      const bool close_enough = error <= tolerance * fmaxf(centre.z - radius / 2, camera.near);
      fine = !__any_sync(kAllLanes, !close_enough && sees(camera, width, height, centre, radius));
    }
    if (fine) break;
  }
  const Level level = call.levels[p * levels + index];
  for (int m = lane; m < level.count; m += 32) {
    const Sphere sphere = call.spheres[level.first_meshlet + m];
    if (sees(camera, width, height, to_camera(sphere.centre), sphere.radius * stretch))
      drawn[atomicAdd(count, 1)] = level.first_slot + m;
  }
}

// Functions a x + b y + c of the pixel. Corners stay homogeneous, so the near plane needs no cutting.
struct Triangle {
  Vec edges[3];  // not negative inside
  Vec w;
  float w_low, w_high;  // slivers round their plane badly, so it is held between the corners' depths
  PixelBox box;
};

// Moves a corner that is in front of the camera to OpenGL's grid of subpixels.
DEVICE Vec snap(Vec v, float near) {
  auto to_grid = [&](float x) { return floorf(x / v.z * kSubpixels + 0.5f) * (1 / kSubpixels); };
  return v.z >= near ? Vec{to_grid(v.x), to_grid(v.y), 1} : v;
}

// With `snaps` the outline is OpenGL's, and the depth is still the true one.
DEVICE Triangle set_up(const Vec (&v)[3], float near, int width, int height, float reach, bool both_sides, bool snaps) {
  Triangle t{};
  const Vec normal = cross(v[1] - v[0], v[2] - v[0]);
  t.w = normal * (1 / dot(normal, v[0]));
  float w[3], left = 1e30f, top = left, right = -left, bottom = right;
  auto add = [&](float x, float y, float margin) {
    left = fminf(left, x - margin);
    right = fmaxf(right, x + margin);
    top = fminf(top, y - margin);
    bottom = fmaxf(bottom, y + margin);
  };
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    const Vec a = v[i];
    const Vec b = v[(i + 1) % 3];
    w[i] = 1 / fmaxf(a.z, near / 2);
    if (a.z >= near) add(a.x * w[i], a.y * w[i], 1e-3f);
    if ((a.z >= near) != (b.z >= near)) {
      const Vec cut = (a + (b - a) * ((near - a.z) / (b.z - a.z))) * (1 / near);
      add(cut.x, cut.y, 1);
    }
  }
  const Vec outline[3] = {snaps ? snap(v[0], near) : v[0], snaps ? snap(v[1], near) : v[1],
                          snaps ? snap(v[2], near) : v[2]};
  const float turn = dot(cross(outline[1] - outline[0], outline[2] - outline[0]), outline[0]);
  // Sum times difference is exactly opposite for the neighbour across the edge, so no pixel falls between them.
#pragma unroll
  for (int i = 0; i < 3; ++i)
    t.edges[i] = cross(outline[i] + outline[(i + 1) % 3], outline[(i + 1) % 3] - outline[i]) * (turn < 0 ? -1 : 1);
  if (snaps) reach += 1 / kSubpixels;
  t.box = (both_sides ? fabsf(turn) : -turn) > 0
              ? cover(left - reach, right + reach, top - reach, bottom + reach, width, height)
              : PixelBox{0, -1, 0, -1};
  t.w_low = fminf(fminf(w[0], w[1]), w[2]);
  t.w_high = fmaxf(fmaxf(w[0], w[1]), w[2]);
  return t;
}

DEVICE Triangle from_lane(const Triangle& own, int lane) {
  auto take = [lane](auto value) { return __shfl_sync(kAllLanes, value, lane); };
  auto take3 = [&](Vec v) { return Vec{take(v.x), take(v.y), take(v.z)}; };
  return {{take3(own.edges[0]), take3(own.edges[1]), take3(own.edges[2])},
          take3(own.w),
          take(own.w_low),
          take(own.w_high),
          {take(own.box.left), take(own.box.right), take(own.box.top), take(own.box.bottom)}};
}

// The picture (index 0) or one of the shadow maps.
struct Target {
  bool shadow;
  int width, height;
  const Camera& camera;
  int* drawn;
  int index;
  DEVICE float* map(const Call& call, int world) const { return call.maps.of(world) + (index - 1) * call.maps.columns; }
  DEVICE Target(const Call& call, int world, int index)
      : shadow(index > 0),
        width(shadow ? call.settings.shadow_size : call.settings.width),
        height(shadow ? call.settings.shadow_size : call.settings.height),
        camera(!shadow                      ? *call.camera.of(world)
               : index <= call.shadows.rows ? call.shadows.of(world)[index - 1]
                                            : call.wide_shadows.of(world)[index - 1 - call.shadows.rows]),
        drawn(call.drawn.of(world) + index * call.drawn.columns),
        index(index) {}
};

// Grid: (1 + shadow maps, worlds). It also clears the target.
extern "C" __global__ void __launch_bounds__(kRasterThreads) choose_meshlets(const __grid_constant__ Call call) {
  __shared__ int count;
  const int world = blockIdx.y;
  const Target target(call, world, blockIdx.x);
  Hit* const blank = target.shadow ? (Hit*)target.map(call, world) : call.hits.of(world);
  const int pixels = target.width * target.height;
  for (int i = threadIdx.x; i < (target.shadow ? pixels / 4 : pixels * call.hits.rows); i += kRasterThreads)
    blank[i] = {};
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  const Part* const parts = call.parts.of(world);
  const float tolerance = target.shadow ? call.settings.shadow_error : call.settings.mesh_error;
  for (int p = threadIdx.x / 32; p < call.parts.rows; p += kRasterThreads / 32)
    if ((target.shadow ? parts[p].casts : parts[p].alpha) > 0) {
      // A shadow needs neither lighting nor texture.
      const int coarsest = target.shadow ? call.levels.columns : int(parts[p].coarsest);
      list_meshlets(call, p, parts[p], coarsest, target.camera, target.width, target.height, tolerance,
                    target.drawn + 1, &count);
    }
  __syncthreads();
  if (threadIdx.x == 0) target.drawn[0] = count;
}

// Grid: (any multiple of 1 + shadow maps, worlds).
extern "C" __global__ void __launch_bounds__(kRasterThreads, 4) rasterize(const __grid_constant__ Call call) {
  constexpr int kWarps = kRasterThreads / 32;
  const int world = blockIdx.y;
  const int lane = threadIdx.x % 32;
  const int targets = call.drawn.rows;
  const Target target(call, world, blockIdx.x % targets);
  const Camera& camera = target.camera;
  auto fill = [&](const Triangle& t, int id, int samples, int column, int row) {
    const int pixel = row * target.width + column;
#pragma unroll 1
    for (int s = 0; s < samples; ++s) {
      const float x = (column + 0.5f) + call.settings.coverage_offsets[s][0];
      const float y = (row + 0.5f) + call.settings.coverage_offsets[s][1];
      auto at = [&](Vec f) { return fmaf(f.x, x, fmaf(f.y, y, f.z)); };
      if (!(at(t.edges[0]) >= 0 && at(t.edges[1]) >= 0 && at(t.edges[2]) >= 0)) continue;
      const float w = clamp(at(t.w), t.w_low, t.w_high);
      if (w * camera.near > 1) continue;
      const int bits = __float_as_int(w);
      if (target.shadow) {
        atomicMax((int*)target.map(call, world) + pixel, bits);
      } else if (w * camera.far >= 1 && (s > 0 || !call.behind.rows || w < call.behind.of(world)[pixel])) {
        Hit& hit = call.hits.of(world)[s * call.hits.columns + pixel];
        atomicMax(&hit.words[0], Hit::word(bits, id));
        atomicMax(&hit.words[1], Hit::word(bits + 64, id));
      }
    }
  };
  const int blocks = gridDim.x / targets;
  const int count = target.drawn[0];
  for (int d = threadIdx.x / 32 * blocks + blockIdx.x / targets; d < count; d += blocks * kWarps) {
    load_again();
    const Mat intrinsics{{camera.fx, 0, camera.cx}, {0, camera.fy, camera.cy}, {0, 0, 1}};
    const int place = target.drawn[1 + d];
    const Slot slot = call.slots[place];
    const Part& part = call.parts.of(world)[slot.part];
    const Affine to_camera = part_to_camera(part, camera);
    const Affine to_screen{intrinsics.times(to_camera.linear), intrinsics(to_camera.shift)};
    Vec v[3];
#pragma unroll
    for (int i = 0; i < 3; ++i) v[i] = to_screen(load3(&call.corners[slot.meshlet].corners[i][0][lane], kCluster));
    // In a layer of transparency, only opaque triangles are drawn off the pixels' centres. See xla/meshes/rasterize.py.
    const int samples = target.shadow || (call.behind.rows && part.alpha < kOpaque) ? 1 : call.hits.rows;
    const bool snaps = !target.shadow && call.settings.mesh_error < 0;
    const float reach = samples > 1 ? 0.5f : 0;
    const Triangle own =
        set_up(v, camera.near, target.width, target.height, reach, target.shadow && part.casts > 1, snaps);
    const int area = (own.box.right - own.box.left + 1) * (own.box.bottom - own.box.top + 1);
    if (area <= kSmallTriangle) {
      for (int n = 0, column = own.box.left, row = own.box.top; n < area; ++n) {
        fill(own, place * kCluster + lane, samples, column, row);
        if (++column > own.box.right) column = own.box.left, ++row;
      }
    }
    for (unsigned large = __ballot_sync(kAllLanes, area > kSmallTriangle); large; large &= large - 1) {
      const int owner = __ffs(large) - 1;
      const Triangle t = from_lane(own, owner);
      for (int row = t.box.top + lane / 8; row <= t.box.bottom; row += 4)
        for (int column = t.box.left + lane % 8; column <= t.box.right; column += 8)
          fill(t, place * kCluster + owner, samples, column, row);
    }
  }
}
