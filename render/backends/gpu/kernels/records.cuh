// The constants and records of both the cpu and the gpu backend. Vec and Mat must be defined first.
// Generated from render/backends/records.py by `python -m render.backends.headers`. Do not edit.
#pragma once

constexpr int kCluster = 32;
constexpr int kMipLevels = 16;
constexpr int kBoundFields = 10;
constexpr int kFinest = 7;
constexpr int kMostSamples = 13;
constexpr int kPlanar = 0;
constexpr int kExplicit = 1;
constexpr int kCube = 2;
constexpr float kOpaque = 0.995f;
constexpr float kMinAlpha = 0.00392156862745098f;
constexpr float kMaxAlpha = 0.999f;
constexpr float kFrustumMargin = 0.15f;
constexpr float kReach = 3.33f;
constexpr float kMaxOpacity = 128.0f;
constexpr float kFaintCut = 0.1f;
constexpr float kLogFaintCut = -3.321928094887362f;
constexpr float kLogMinAlpha = -7.994353436858858f;
constexpr float kNear = 0.1f;
constexpr float kSlopeDilation = 0.0001f;
constexpr float kSlopeRounding = 1e-06f;
constexpr float kFurthest = 0.125f;
constexpr float kSurface = 0.5f;
constexpr float kDepthFrom = 0.75f;
constexpr float kDepthTo = 0.25f;
constexpr float kCoincident = 1e-05f;
constexpr float kSubpixels = 256.0f;
constexpr float kNormalBias = 1.0f;
constexpr float kMostGrowth = 2.0f;
constexpr float kShadowTapX = 0.375f;
constexpr float kShadowTapY = 0.125f;
constexpr float kShadowSharp = 1.25f;
constexpr float kShadowSlant = 4.0f;
constexpr float kDepthBias = 1.0f;

struct CameraRecord {
  Mat rotation;
  Vec position;
  float fx;
  float fy;
  float cx;
  float cy;
  float near;
  float far;
};
static_assert(sizeof(CameraRecord) == 4 * 18);

struct Part {
  Mat rotation;
  Vec position;
  Vec scale;
  Vec rgb;
  float alpha;
  float specular;
  float shininess;
  float emission;
  float casts;
  float coarsest;
  float texture;
  float mapping;
  Vec texture_scale;
  float texture_offset;
};
static_assert(sizeof(Part) == 4 * 30);

struct Light {
  Vec position;
  Vec direction;
  Vec ambient;
  Vec diffuse;
  Vec specular;
  Vec attenuation;
  float directional;
  float cos_cutoff;
  float exponent;
  Vec share;
  float shelter[5][4];
};
static_assert(sizeof(Light) == 4 * 44);

struct Site {
  Mat rotation;
  Vec position;
  float visible;
  float color[3][4];
};
static_assert(sizeof(Site) == 4 * 25);

struct Sky {
  float texture;
  float radius;
  Vec up;
  float elevation;
  float haze_depth;
  float haze_peak;
  Vec haze_color;
};
static_assert(sizeof(Sky) == 4 * 11);

struct Meshlet {
  float corners[3][3][32];
};
static_assert(sizeof(Meshlet) == 4 * 288);

struct Sphere {
  Vec centre;
  float radius;
};
static_assert(sizeof(Sphere) == 4 * 4);

struct Range {
  int first;
  int count;
};
static_assert(sizeof(Range) == 4 * 2);

struct Level {
  int first_meshlet;
  int count;
  int first_slot;
};
static_assert(sizeof(Level) == 4 * 3);

struct Slot {
  int part;
  int level;
  int meshlet;
};
static_assert(sizeof(Slot) == 4 * 3);

struct Mip {
  int first;
  int width;
  int height;
  int face_stride;
};
static_assert(sizeof(Mip) == 4 * 4);

struct Mips {
  Mip level[16];
};
static_assert(sizeof(Mips) == 4 * 64);

struct Cluster {
  float mean[3][32];
  float covariance[6][32];
  float opacity[32];
  float parent[3][32];
  float growth[32];
};
static_assert(sizeof(Cluster) == 4 * 448);

struct Owner {
  int site;
  int coefficients;
  int antialiased;
};
static_assert(sizeof(Owner) == 4 * 3);

struct EllipseRow {
  float x;
  float y;
  float a;
  float b;
  float c;
  float opacity;
  float w;
  float wx;
  float wy;
  float w_high;
  float red;
  float green;
  float blue;
  float site;
  float cut;
  float true_a;
  float true_b;
  float true_c;
  float thickness;
};
static_assert(sizeof(EllipseRow) == 4 * 19);

struct Settings {
  int width;
  int height;
  int cell_bits;
  int shadow_size;
  int coverage_samples;
  int fill;
  int caps_near;
  float mesh_error;
  float shadow_error;
  float dilation;
  float pixel_filter;
  float min_alpha;
  float stop;
  float radius_clip;
  float coverage_offsets[13][2];
};
static_assert(sizeof(Settings) == 4 * 40);
