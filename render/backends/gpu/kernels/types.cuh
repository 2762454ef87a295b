// What the kernels are given. records.cuh and call.cuh hold the part that Python packs.
#pragma once

#define DEVICE __device__ __forceinline__

constexpr unsigned kAllLanes = 0xFFFFFFFFu;

struct Vec {
  float x, y, z;
};
DEVICE Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DEVICE Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DEVICE Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
DEVICE Vec operator*(Vec a, float b) { return {a.x * b, a.y * b, a.z * b}; }
DEVICE float dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
// Its rounding is spelled out, so that negating `b` negates the result exactly.
DEVICE Vec cross(Vec a, Vec b) {
  return {fmaf(a.y, b.z, -(a.z * b.y)), fmaf(a.z, b.x, -(a.x * b.z)), fmaf(a.x, b.y, -(a.y * b.x))};
}
DEVICE float clamp(float v, float low, float high) { return fminf(fmaxf(v, low), high); }
DEVICE float mix(float a, float b, float weight) { return a + (b - a) * weight; }
DEVICE Vec mix(Vec a, Vec b, float weight) { return a + (b - a) * weight; }
DEVICE Vec absolute(Vec v) { return {fabsf(v.x), fabsf(v.y), fabsf(v.z)}; }
DEVICE Vec normalize(Vec v) { return v * rsqrtf(fmaxf(dot(v, v), 1e-24f)); }
DEVICE Vec saturated(Vec v) { return {clamp(v.x, 0, 1), clamp(v.y, 0, 1), clamp(v.z, 0, 1)}; }
DEVICE Vec load3(const float* first, int stride) { return {first[0], first[stride], first[2 * stride]}; }

// In a loop, keeps the compiler from loading ahead of it what it would then have to spill.
DEVICE void load_again() { asm volatile("" ::: "memory"); }

// Of values that are not negative.
DEVICE float warp_max(float value) {
#if __CUDA_ARCH__ >= 800
  return __int_as_float(__reduce_max_sync(kAllLanes, __float_as_int(value)));
#else
  for (int step = 1; step < 32; step *= 2) value = fmaxf(value, __shfl_sync(kAllLanes, value, threadIdx.x % 32 ^ step));
  return value;
#endif
}
// The sum over this lane and those before it.
DEVICE int warp_running_sum(int value) {
  const int lane = threadIdx.x % 32;
  for (int step = 1; step < 32; step *= 2) {
    const int before = __shfl_sync(kAllLanes, value, max(lane - step, 0));
    if (lane >= step) value += before;
  }
  return value;
}

struct Mat {
  Vec x, y, z;  // rows
  DEVICE Vec operator()(Vec v) const { return {dot(x, v), dot(y, v), dot(z, v)}; }
  DEVICE Vec inverse(Vec v) const { return x * v.x + y * v.y + z * v.z; }  // of a rotation
  DEVICE Mat times(const Mat& right) const { return {right.inverse(x), right.inverse(y), right.inverse(z)}; }
  DEVICE Mat scaled(Vec columns) const { return {x * columns, y * columns, z * columns}; }
};
struct Affine {
  Mat linear;
  Vec shift;
  DEVICE Vec operator()(Vec v) const { return linear(v) + shift; }
};

#include "records.cuh"

struct Camera : CameraRecord {
  DEVICE Affine from(const Mat& turn, Vec origin) const { return {rotation.times(turn), rotation(origin - position)}; }
  DEVICE float focal() const { return fmaxf(fx, fy); }
  // Through a pixel, along the world's axes, one unit deep.
  DEVICE Vec ray(float x, float y) const { return rotation.inverse({(x - cx) / fx, (y - cy) / fy, 1}); }
};

// A splat on the screen. Offsets (dx, dy) are from its centre, in pixels.
struct alignas(16) Ellipse {
  float x, y, a, b, c, log_opacity;  // log2(alpha) = log_opacity + a dx^2 + b dx dy + c dy^2
  float w, wx, wy, w_high;           // inverse depth = w + wx dx + wy dy, held under w_high
  Vec color;
  int site;
  float ridge_x, ridge_y;  // alpha peaks at dx = ridge_x dy along a row, and at dy = ridge_y dx along a column
};

// What caps a near splat's alpha at its true peak along each ray: the twin of `_cap` in xla/splats/blend.py.
struct alignas(16) Cap {
  float a, b, c;  // as an Ellipse's, with the true Jacobian
  float thickness;
};
DEVICE bool is_near(float w, float w_high) { return w_high > w * (1 + kReach * kNear); }

// log2 of the alpha at which a splat ends.
DEVICE float log_cut(float log_opacity, float log_min_alpha) {
  return fmaxf(clamp(log_opacity + kLogFaintCut, kLogMinAlpha, log_min_alpha), log_opacity + kLogMinAlpha);
}

// Cells as the bytes (left, top, 255 - right, 255 - bottom), so that a union is a bytewise minimum. A cell is
// 2^cell_bits pixels a side: one tile, or several in a picture that is over 256 tiles wide or high.
using TileBox = unsigned;
constexpr TileBox kNoTiles = 0xFFFFFFFFu;
DEVICE TileBox tile_box(unsigned left, unsigned top, unsigned right, unsigned bottom, int cell_bits) {
  return left >> cell_bits | top >> cell_bits << 8 | (255 - (right >> cell_bits)) << 16 |
         (255 - (bottom >> cell_bits)) << 24;
}
struct alignas(8) Mark {
  unsigned depth;  // the bits of a positive float, which order as it does
  TileBox tiles;
};

struct alignas(8) ClusterMark {
  float w_high;  // no pixel of its splats is nearer
  TileBox tiles;
};

// A pixel's nearest triangle, found by atomic maxima of (inverse depth without its last 7 bits, triangle, those bits).
// The two words round the depth on grids half a step apart, so that faces which coincide tie in at least one of them.
// The later triangle then shows, whatever the order of the threads.
struct alignas(16) Hit {
  unsigned long long words[2];
  static DEVICE unsigned long long word(unsigned w_bits, int triangle) {
    return (unsigned long long)(w_bits >> 7) << 39 | (unsigned long long)(triangle + 1) << 7 | (w_bits & 127);
  }
  // 32 * slot + index in the meshlet, or -1.
  DEVICE int triangle() const { return max(int(words[0] >> 7), int(words[1] >> 7)) - 1; }
  DEVICE float w() const { return __int_as_float(int(words[0] >> 39 << 7 | (words[0] & 127))); }
};

// What the triangles give one pixel.
struct alignas(16) Shaded {
  Vec color;  // times the share that they cover
  float alpha;
  float w;     // of the first sample that has a triangle, or 0
  float open;  // the share of the samples that have none
  float centre_w;
  int centre_part;
};

// An array of shape (worlds or 1, rows, columns, ...).
template <typename T>
struct Table {
  T* data;
  long long stride;  // bytes between worlds; 0 where all share it
  int rows, columns;
  DEVICE T* of(int world) const { return (T*)((char*)data + world * stride); }
  DEVICE T& operator[](long long i) const { return data[i]; }
};

#include "call.cuh"

// The pixels whose centres lie in a box, inclusive.
struct PixelBox {
  int left, right, top, bottom;
  DEVICE bool any() const { return left <= right && top <= bottom; }
};
DEVICE PixelBox cover(float left, float right, float top, float bottom, int width, int height) {
  const float x0 = ceilf(left - 0.5f);
  const float x1 = floorf(right - 0.5f);
  const float y0 = ceilf(top - 0.5f);
  const float y1 = floorf(bottom - 0.5f);
  if (!(x0 <= x1 && y0 <= y1 && x1 >= 0 && y1 >= 0 && x0 < width && y0 < height)) return {0, -1, 0, -1};
  return {int(fmaxf(x0, 0)), int(fminf(x1, width - 1)), int(fmaxf(y0, 0)), int(fminf(y1, height - 1))};
}
