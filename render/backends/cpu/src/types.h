// The kernel's inputs. These mirror render/constants.py, render/scene/ and render/view/types.py, which explain them.
#pragma once

#include <algorithm>

#include "algebra.h"

namespace mjxsim {

constexpr float kDilation = 0.3f, kMaxAlpha = 0.999f, kFrustumMargin = 0.15f, kReach = 3.33f, kFurthest = 0.125f;
constexpr float kSurface = 0.5f, kCoincident = 1e-5f, kNormalBias = 1.0f, kDepthBias = 1.0f, kOpaque = 0.995f;
constexpr float kMaxOpacity = 3, kSlopeDilation = 0.02f, kDepthFrom = 0.75f, kDepthTo = 0.25f;
constexpr int kCluster = 32, kMipLevels = 16;
enum Mapping { kPlanar, kExplicit, kCube };

template <typename T>
struct Span {
  T* data;
  int size;
  T& operator[](int64_t i) const { return data[i]; }
};

struct Camera {
  Mat rotation;
  Vec position;
  float fx, fy, cx, cy, near, far;

  // From the frame with this pose in the world to the camera's.
  Affine from(const Mat& turn, const Vec& origin) const { return {rotation.times(turn), rotation(origin - position)}; }
  float focal() const { return std::max(fx, fy); }
};

struct Part {
  Mat rotation;
  Vec position, scale, rgb;
  float alpha, specular, shininess, emission, casts, texture, mapping;
  Vec texture_scale;
  float texture_offset;
};

struct Light {
  Vec position, direction, ambient, diffuse, specular, attenuation;
  float directional, cos_cutoff, exponent;
  Vec share;
};

struct Site {
  Mat rotation;
  Vec position;
  float visible, color[3][4];
};

struct Sky {
  float texture, radius;
  Vec up;
  float elevation, haze_depth, haze_peak;
  Vec haze_color;
};

struct View {
  const Camera* camera;
  Span<const Part> parts;
  Span<const Light> lights;
  Span<const Camera> shadows, wide_shadows;
  Span<const Site> sites;
  const Sky* sky;
  const float* behind;  // (H, W) or null: only triangles of smaller inverse depth are drawn, and no pixel at 0
};

struct Meshlet {
  float corners[3][3][kCluster];
};
struct Sphere {
  Vec centre;
  float radius;
};
struct Range {
  int32_t first, count;
};

struct Meshes {
  const Meshlet* meshlets;
  const float* attributes;
  int attribute_count;
  const Sphere* spheres;
  const Range* levels;
  const float* errors;
  int level_count;
};

struct Mip {
  int32_t first, width, height, face_stride;
};
struct Mips {
  Mip level[kMipLevels];
};
struct Textures {
  const int32_t* texels;
  Span<const Mips> mips;
};

struct Cluster {
  float mean[3][kCluster], covariance[6][kCluster], opacity[kCluster];
  float parent[3][kCluster];
};
constexpr int kBoundFields = 10;
struct Owner {
  int32_t site, coefficients, antialiased;
};

struct Cloud {
  const Cluster* clusters;
  const float* sh;
  int sh_rows;
  const int32_t* rank;
  const float* bounds;
  const float* groups;
  Span<const Owner> owners;
};

struct Scene {
  Meshes meshes;
  Textures textures;
  Cloud cloud;
};

struct Settings {
  int32_t width, height, shadow_size;
  float mesh_error, shadow_error, min_alpha, stop, radius_clip;
  bool fill;
};

// Null where an output was not asked for.
struct Layer {
  uint8_t* rgb;
  float *color, *depth;
  int32_t* owner;
  float* surface;
};

}  // namespace mjxsim
