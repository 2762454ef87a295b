// Stage: splats as coloured ellipses on the screen, eight at a time.
#pragma once

#include "clusters.h"
#include "open_blocks.h"

namespace mjxsim {

// One cache line. Offsets d = (dx, dy) are from the centre, in pixels.
struct alignas(64) Ellipse {
  float x, y;
  float a, b, c, log_opacity;  // log2(alpha) = log_opacity + a dx^2 + b dx dy + c dy^2
  float w, wx, wy, w_high;     // inverse depth = w + wx dx + wy dy, held under w_high
  Vec color;
  int32_t across, down;  // Grid::rect
  float cut;             // log2 of the alpha at which it ends
};

// What caps a near splat's alpha at its true peak along each ray: the twin of `_cap` in xla/splats/blend.py.
struct Cap {
  float a, b, c;  // as an Ellipse's, with the true Jacobian
  float thickness;
};

template <typename T>
INLINE auto is_near(T w, T w_high) {
  return w_high > w * (1 + kReach * kNear);
}

// The splats on the screen. Only the near ones have their cap written.
struct Projected {
  Buffer<Ellipse> ellipses;
  Buffer<int32_t> splats;  // the place of each in the cloud
  std::vector<Cap> caps;
};

// Calls add(k, value) for each spherical harmonic of bands 1 to 3 in the direction `d`, as far as there are `count`.
template <typename Add>
INLINE void each_harmonic(int count, const Vecs& d, Add add) {
  const F x = d.x;
  const F y = d.y;
  const F z = d.z;
  const F xx = x * x;
  const F yy = y * y;
  const F zz = z * z;
  add(1, -0.48860251f * y);
  add(2, 0.48860251f * z);
  add(3, -0.48860251f * x);
  if (count == 4) return;
  add(4, 1.09254843f * x * y);
  add(5, -1.09254843f * y * z);
  add(6, 0.31539157f * (3 * zz - 1));
  add(7, -1.09254843f * x * z);
  add(8, 0.54627422f * (xx - yy));
  if (count == 9) return;
  add(9, -0.59004359f * y * (3 * xx - yy));
  add(10, 2.89061144f * x * y * z);
  add(11, -0.45704580f * y * (5 * zz - 1));
  add(12, 0.37317633f * z * (5 * zz - 3));
  add(13, -0.45704580f * x * (5 * zz - 1));
  add(14, 1.44530572f * z * (xx - yy));
  add(15, -0.59004359f * x * (xx - 3 * yy));
}

// Whether a cluster's growth may be other than zero.
INLINE bool can_grow(const Cloud& cloud, const Candidate& candidate) {
  return !cloud.owners[candidate.cluster / kCluster].antialiased && !cloud.is_original(candidate.cluster);
}

// Clusters lie scattered in memory, so each is fetched while those before it are projected.
INLINE void prefetch(const Cloud& cloud, const Candidate& candidate) {
  const float* geometry = cloud.clusters[candidate.cluster].mean[0];
  const float* sh = cloud.sh + int64_t(candidate.cluster) * cloud.sh_rows * kCluster;
  for (int line = 0; line < 20; ++line) __builtin_prefetch(geometry + 16 * line);
  if (candidate.straddles)
    for (int line = 20; line < 26; ++line) __builtin_prefetch(geometry + 16 * line);
  if (can_grow(cloud, candidate))
    for (int line = 26; line < 28; ++line) __builtin_prefetch(geometry + 16 * line);
  for (int line = 0; line < 6; ++line) __builtin_prefetch(sh + 16 * line);
}

// Projects one cluster. Each step runs over all its vectors, since one vector alone is a long wait on divisions.
class Projector {
 public:
  Projector(const Cloud& cloud, const View& view, const SiteView* sites, const Grid& grid, const Settings& settings)
      : cloud_(cloud),
        view_(view),
        sites_(sites),
        camera_(*view.camera),
        grid_(grid),
        limits_(camera_, grid),
        dilation_(settings.dilation),
        pixel_filter_(settings.pixel_filter),
        log_min_alpha_(log2(all(settings.min_alpha))[0]),
        most_gain_(settings.min_alpha - kMinAlpha),
        radius_clip_(settings.radius_clip),
        caps_near_(settings.caps_near) {}

  // Appends the splats that touch a pixel to `out`, and their depths to `keys`.
  STAGE void project(const Candidate& candidate, const OpenBlocks& open, Projected& out, Buffer<Key>& keys) {
    const Cluster& splats = cloud_.clusters[candidate.cluster];
    const Owner owner = cloud_.owners[candidate.cluster / kCluster];
    const Affine& to_camera = sites_[owner.site].to_camera;
    unsigned vectors = 0;
    for (int v = 0; v < kVectors; ++v) vectors |= place(splats, candidate, to_camera, v) << v;
    for (int v = 0; v < kVectors; ++v)
      if (vectors >> v & 1) flatten(splats, to_camera.linear, v);
    for (int v = 0; v < kVectors; ++v)
      if (vectors >> v & 1) dim(splats, owner.antialiased, can_grow(cloud_, candidate), v);
    for (int v = 0; v < kVectors; ++v)
      if (vectors >> v & 1) vectors ^= !bound(v) << v;
    for (int v = 0; v < kVectors; ++v)
      if (vectors >> v & 1) vectors ^= !shows(open, v) << v;
    for (int v = 0; v < kVectors; ++v)
      if (vectors >> v & 1) append(splats, candidate.cluster, owner, v, out, keys);
  }

 private:
  static constexpr int kVectors = kCluster / kLanes;
  static constexpr float kToExponent = -0.72134752f;  // from a squared distance in standard deviations: -log2(e) / 2

  // A covariance on the screen, dilated, and that of the screen with depth.
  struct Screen {
    F uu, uv, vv, uz, vz;
  };
  struct Work {
    I chosen;
    unsigned lanes;
    F z, w, tx, ty, x, y;
    F xx, xy, xz, yy, yz, zz;  // the covariance in the camera's frame
    F uu, uv, vv, inverse, log_opacity, cut;
    Grid::Cover cover;
  };

  // Returns whether any splat is drawn at this distance and, were it round, would reach the picture.
  INLINE bool place(const Cluster& splats, const Candidate& candidate, const Affine& to_camera, int v) {
    Work& s = work_[v];
    const int first = v * kLanes;
    const Vecs p = to_camera(load3(&splats.mean[0][first], kCluster));
    I chosen = p.z >= candidate.from;
    if (candidate.straddles)
      chosen &= dot(to_camera.linear.z, load3(&splats.parent[0][first], kCluster)) + to_camera.shift.z < candidate.to;
    s.z = p.z;
    s.w = 1 / p.z;
    s.tx = p.x * s.w;
    s.ty = p.y * s.w;
    s.x = s.tx * camera_.fx + camera_.cx;
    s.y = s.ty * camera_.fy + camera_.cy;
    const F trace =
        load(&splats.covariance[0][first]) + load(&splats.covariance[3][first]) + load(&splats.covariance[5][first]);
    auto reaches = [&](F pixel, float size, F tangent, float focal) {
      const F outside = max(abs(pixel - size / 2) - size / 2, 0.f);
      const F scale = s.w * focal;
      return outside * outside <= (trace * scale * scale * (1 + tangent * tangent) + dilation_) * (kReach * kReach);
    };
    s.chosen = chosen & reaches(s.x, grid_.width, s.tx, camera_.fx) & reaches(s.y, grid_.height, s.ty, camera_.fy);
    return any(s.chosen);
  }

  INLINE Screen on_screen(const Work& s, F ax, F ay, float dilation) const {
    const F su = s.w * camera_.fx;
    const F sv = s.w * camera_.fy;
    const F uz = s.xz - ax * s.zz;
    const F vz = s.yz - ay * s.zz;
    return {(s.xx - ax * (s.xz + uz)) * su * su + dilation, (s.xy - ay * s.xz - ax * vz) * su * sv,
            (s.yy - ay * (s.yz + vz)) * sv * sv + dilation, uz * su, vz * sv};
  }

  INLINE void flatten(const Cluster& splats, const Mat& m, int v) {
    Work& s = work_[v];
    auto row = [&](int i) { return load(&splats.covariance[i][v * kLanes]); };
    const Vecs cx{row(0), row(1), row(2)}, cy{row(1), row(3), row(4)}, cz{row(2), row(4), row(5)};
    auto times = [&](const Vec& axis) { return Vecs{dot(axis, cx), dot(axis, cy), dot(axis, cz)}; };
    const Vecs sx = times(m.x);
    const Vecs sy = times(m.y);
    const Vecs sz = times(m.z);
    s.xx = dot(m.x, sx);
    s.xy = dot(m.y, sx);
    s.xz = dot(m.z, sx);
    s.yy = dot(m.y, sy);
    s.yz = dot(m.z, sy);
    s.zz = dot(m.z, sz);
    const Screen held =
        on_screen(s, clamp(s.tx, limits_.left, limits_.right), clamp(s.ty, limits_.top, limits_.bottom), dilation_);
    s.uu = held.uu;
    s.uv = held.uv;
    s.vv = held.vv;
    s.inverse = 1 / (held.uu * held.vv - held.uv * held.uv);
  }

  INLINE void dim(const Cluster& splats, bool antialiased, bool can_grow, int v) {
    Work& s = work_[v];
    const F own = load(&splats.opacity[v * kLanes]);
    const float filter = antialiased ? dilation_ : pixel_filter_;
    F dimming = all(1.f);
    if (filter > 0) dimming = sqrt(max(((s.uu - filter) * (s.vv - filter) - s.uv * s.uv) * s.inverse, 0.f));
    F opacity = own * dimming;
    if (can_grow) {
      const F gain = own * load(&splats.growth[v * kLanes]) * (dilation_ - filter) * sqrt(s.inverse);
      const F room = dimming * kMostGrowth;
      opacity += gain * room / (gain + room + 1e-12f);
    }
    opacity = clamp(opacity, 1e-10f, kMaxOpacity);
    // What it loses by ending early is added back.
    s.log_opacity = log2(min(max((opacity - kMinAlpha) * (1 / (1 - kFaintCut)), opacity), opacity + most_gain_));
  }

  // Returns whether any splat touches a pixel.
  INLINE bool bound(int v) {
    Work& s = work_[v];
    s.cut = max(clamp(s.log_opacity + kLogFaintCut, kLogMinAlpha, log_min_alpha_), s.log_opacity + kLogMinAlpha);
    const F reach = (s.log_opacity - s.cut) * 1.3863f;  // 2 ln 2
    const F rx = sqrt(reach * s.uu);
    const F ry = sqrt(reach * s.vv);
    s.chosen &= max(rx, ry) > radius_clip_;
    s.cover = grid_.cover(s.x - rx, s.x + rx, s.y - ry, s.y + ry);
    s.chosen &= s.cover.any & (s.inverse > 0) & (s.inverse < 1e30f);
    return any(s.chosen);
  }

  // Returns whether any splat touches an open block.
  INLINE bool shows(const OpenBlocks& open, int v) {
    Work& s = work_[v];
    for (s.lanes = bits(s.chosen); s.lanes; s.lanes &= s.lanes - 1)
      if (open.touches(s.cover[__builtin_ctz(s.lanes)])) return true;
    return false;
  }

  INLINE Vecs color(const Cluster& splats, int cluster, Owner owner, int first) const {
    const float* sh = cloud_.sh + int64_t(cluster) * cloud_.sh_rows * kCluster + first;
    Vecs c = load3(sh, kCluster) * 0.28209479f + Vec{0.5f, 0.5f, 0.5f};
    if (owner.coefficients > 1)
      each_harmonic(owner.coefficients, normalize(load3(&splats.mean[0][first], kCluster) - sites_[owner.site].eye),
                    [&](int k, F value) { c = c + load3(sh + 3 * k * kCluster, kCluster) * value; });
    c = {max(c.x, 0.f), max(c.y, 0.f), max(c.z, 0.f)};
    auto tint = [&](const float* row) { return dot(Vec{row[0], row[1], row[2]}, c) + row[3]; };
    const auto& map = view_.sites[owner.site].color;
    return {tint(map[0]), tint(map[1]), tint(map[2])};
  }

  INLINE void append(const Cluster& splats, int cluster, Owner owner, int v, Projected& projected, Buffer<Key>& keys) {
    const Work& s = work_[v];
    Buffer<Ellipse>& ellipses = projected.ellipses;
    // The densest point along each ray. The true Jacobian keeps a flat splat in its plane even off screen.
    const Screen t = on_screen(s, s.tx, s.ty, kSlopeDilation);
    const F least = max(t.uu * t.vv * kSlopeRounding, kSlopeDilation * kSlopeDilation);
    const F slope = -s.w * s.w / max(t.uu * t.vv - t.uv * t.uv, least);
    const F wx = (t.vv * t.uz - t.uv * t.vz) * slope;
    const F wy = (t.uu * t.vz - t.uv * t.uz) * slope;
    const F w_high = s.w * (1 + kReach * s.w * sqrt(max(s.zz, 0.f)));
    if (caps_near_ && (bits(is_near(s.w, w_high)) & s.lanes))
      append_caps(s, s.zz * s.w * s.w + wx * t.uz + wy * t.vz, projected);
    const F conic = s.inverse * kToExponent;
    const Vecs c = color(splats, cluster, owner, v * kLanes);
    F head[8] = {s.x, s.y, s.vv * conic, -2 * s.uv * conic, s.uu * conic, s.log_opacity, s.w, wx};
    F tail[8] = {wy, w_high, c.x, c.y, c.z, (F)s.cover.across, (F)s.cover.down, s.cut};
    transpose(head);
    transpose(tail);

    const unsigned lanes = s.lanes;
    F* const out = reinterpret_cast<F*>(ellipses.end(kLanes + 1));
    Key* const key = keys.end(kLanes + 1);
    int32_t* const places = projected.splats.end(kLanes + 1);
    const uint32_t base = ellipses.size;
    uint32_t count = 0;
    for (int lane = 0; lane < kLanes; ++lane) {  // every lane is written, and the unwanted are written over
      out[2 * count] = head[lane], out[2 * count + 1] = tail[lane];
      key[count] = {uint32_t(((I)s.z)[lane]), base + count};
      places[count] = cluster * kCluster + v * kLanes + lane;
      count += lanes >> lane & 1;
    }
    ellipses.size += count;
    projected.splats.size += count;
    keys.size += count;
  }

  STAGE void append_caps(const Work& s, F thickness, Projected& projected) const {
    const Screen t = on_screen(s, s.tx, s.ty, dilation_);
    const F conic = kToExponent / max(t.uu * t.vv - t.uv * t.uv, 1e-4f);
    size_t index = projected.ellipses.size;
    if (projected.caps.size() < index + kLanes) projected.caps.resize(2 * (index + kLanes));
    each_bit(s.lanes, [&](int lane) {
      projected.caps[index++] = {t.vv[lane] * conic[lane], -2 * t.uv[lane] * conic[lane], t.uu[lane] * conic[lane],
                                 std::max(thickness[lane], 0.f) / kToExponent};
    });
  }

  const Cloud& cloud_;
  const View& view_;
  const SiteView* sites_;
  const Camera camera_;
  const Grid grid_;
  const Limits limits_;
  const float dilation_, pixel_filter_, log_min_alpha_, most_gain_, radius_clip_;
  const bool caps_near_;
  Work work_[kVectors];
};

}  // namespace mjxsim
