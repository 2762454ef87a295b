// The kernel's inputs and outputs. render/scene and render/view/types.py explain them.
#pragma once

#include <algorithm>

#include "algebra.h"

namespace mjxsim {

#include "../../gpu/kernels/records.cuh"

template <typename T>
struct Span {
  T* data;
  int size;
  T& operator[](int64_t i) const { return data[i]; }
};

struct Camera : CameraRecord {
  // From the frame with this pose in the world to the camera's.
  Affine from(const Mat& turn, const Vec& origin) const { return {rotation.times(turn), rotation(origin - position)}; }
  float focal() const { return std::max(fx, fy); }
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

struct Meshes {
  const Meshlet* meshlets;
  const float* attributes;
  int attribute_count;
  const Sphere* spheres;
  const Range* levels;
  const float* errors;
  int level_count;
};

struct Textures {
  const int32_t* texels;
  Span<const Mips> mips;
};

struct Cloud {
  const Cluster* clusters;
  const float* sh;
  int sh_rows;
  const int32_t* rank;
  const float* bounds;
  const float* groups;
  Span<const Owner> owners;

  // Whether a cluster holds a scan's own splats, and not merged ones.
  bool is_original(int cluster) const {
    return bounds[(int64_t(cluster / kCluster) * kBoundFields + kFinest) * kCluster + cluster % kCluster] < 0;
  }
};

struct Scene {
  Meshes meshes;
  Textures textures;
  Cloud cloud;
};

// Null where an output was not asked for.
struct Layer {
  uint8_t* rgb;
  float *color, *depth;
  int32_t* owner;
  float* surface;
};

}  // namespace mjxsim
