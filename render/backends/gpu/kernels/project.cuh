// Kernels: choose each world's splat clusters, then project them. A warp takes one cluster and a lane one splat.
#pragma once

#include "types.cuh"

constexpr int kChooseThreads = 512;
constexpr int kProjectThreads = 256;
constexpr float kToExponent = -0.72134752f;  // from a squared distance in standard deviations: -log2(e) / 2

// The tangents beyond which gsplat holds the projection's Jacobian.
struct Limits {
  float left, right, top, bottom;
  DEVICE Limits(const Camera& c, const Settings& s)
      : left(-(c.cx + kFrustumMargin * s.width) / c.fx),
        right((s.width - c.cx + kFrustumMargin * s.width) / c.fx),
        top(-(c.cy + kFrustumMargin * s.height) / c.fy),
        bottom((s.height - c.cy + kFrustumMargin * s.height) / c.fy) {}
};

// Whether any splat within these bounds is drawn at this distance and may reach the picture.
DEVICE bool may_show(const float* bounds, int stride, const Affine& to_camera, const Camera& camera,
                     const Settings& settings) {
  const Mat& m = to_camera.linear;
  const Vec centre = to_camera(load3(bounds, stride));
  const float rounding = 1e-5f * (fabsf(centre.x) + fabsf(centre.y) + fabsf(centre.z));
  const Vec half = Mat{absolute(m.x), absolute(m.y), absolute(m.z)}(load3(bounds + 3 * stride, stride)) +
                   Vec{rounding, rounding, rounding};
  const float nearest = fmaxf(centre.z - half.z, camera.near);
  const float furthest = centre.z + half.z;
  const float from = fmaxf(bounds[7 * stride] * camera.focal(), camera.near);
  const float to = bounds[8 * stride] * camera.focal();
  if (!(furthest >= from && nearest - bounds[9 * stride] < to)) return false;
  const float w_near = 1 / nearest;
  const float w_far = 1 / furthest;
  const float sigma = bounds[6 * stride];
  auto reaches = [&](float middle, float extent, float focal, float principal, float least, float most, int size) {
    const float low = fminf((middle - extent) * w_near, (middle - extent) * w_far);
    const float high = fmaxf((middle + extent) * w_near, (middle + extent) * w_far);
    const float tangent = fmaxf(fabsf(clamp(low, least, most)), fabsf(clamp(high, least, most)));
    const float spread = sigma * w_near * focal;
    const float margin = kReach * sqrtf(spread * spread * (1 + tangent * tangent) + settings.dilation) + 0.01f;
    return high * focal + principal + margin >= 0.5f && low * focal + principal - margin <= size - 0.5f;
  };
  const Limits limits(camera, settings);
  return reaches(centre.x, half.x, camera.fx, camera.cx, limits.left, limits.right, settings.width) &&
         reaches(centre.y, half.y, camera.fy, camera.cy, limits.top, limits.bottom, settings.height);
}

// Grid: (1, worlds). Clusters are listed in the cloud's order, which makes the picture repeat bit for bit.
extern "C" __global__ void __launch_bounds__(kChooseThreads) choose_clusters(const __grid_constant__ Call call) {
  constexpr int kWarps = kChooseThreads / 32;
  __shared__ unsigned members[kChooseThreads];  // for each group of a round, a bit for each cluster in view
  __shared__ int warp_totals[kWarps];
  const int world = blockIdx.y;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const Camera camera = *call.camera.of(world);
  auto site_of = [&](int group) -> const Site& { return call.sites.of(world)[call.owners[group].site]; };
  auto shows = [&](int group, const float* bounds, int stride) {
    const Site& site = site_of(group);
    return may_show(bounds, stride, camera.from(site.rotation, site.position), camera, call.settings);
  };
  int listed = 0;
  for (int first = 0; first < call.owners.rows; first += kChooseThreads) {
    const int place = lane * kWarps + warp, own = first + place;  // interleaved, since groups in view are neighbours
    const bool seen =
        own < call.owners.rows && site_of(own).visible != 0 && shows(own, &call.groups[own * kBoundFields], 1);
    unsigned mine = 0;
    for (unsigned groups = __ballot_sync(kAllLanes, seen); groups; groups &= groups - 1) {
      const int holder = __ffs(groups) - 1;
      const int group = first + holder * kWarps + warp;
      const float* const bounds = &call.bounds[(long long)group * kBoundFields * kCluster + lane];
      const unsigned clusters = __ballot_sync(kAllLanes, shows(group, bounds, kCluster));
      if (lane == holder) mine = clusters;
    }
    members[place] = mine;
    __syncthreads();

    unsigned clusters = members[threadIdx.x];
    const int through = warp_running_sum(__popc(clusters));
    if (lane == 31) warp_totals[warp] = through;
    __syncthreads();
    int at = listed + through - __popc(clusters);
    for (int other = 0; other < kWarps; ++other) {
      if (other < warp) at += warp_totals[other];
      listed += warp_totals[other];
    }
    for (; clusters && at < call.chosen.rows; clusters &= clusters - 1)
      call.chosen.of(world)[at++] = (first + threadIdx.x) * kCluster + __ffs(clusters) - 1;
  }
  if (threadIdx.x == 0) *call.wanted.of(world) = listed;
}

DEVICE Vec harmonics(const float* sh, int count, Vec d) {
  Vec color = load3(sh, kCluster) * 0.28209479f + Vec{0.5f, 0.5f, 0.5f};
  if (count == 1) return color;
  auto add = [&](int k, float weight) { color = color + load3(sh + 3 * k * kCluster, kCluster) * weight; };
  const float x = d.x;
  const float y = d.y;
  const float z = d.z;
  const float xx = x * x;
  const float yy = y * y;
  const float zz = z * z;
  add(1, -0.48860251f * y);
  add(2, 0.48860251f * z);
  add(3, -0.48860251f * x);
  if (count == 4) return color;
  add(4, 1.09254843f * x * y);
  add(5, -1.09254843f * y * z);
  add(6, 0.31539157f * (3 * zz - 1));
  add(7, -1.09254843f * x * z);
  add(8, 0.54627422f * (xx - yy));
  if (count == 9) return color;
  add(9, -0.59004359f * y * (3 * xx - yy));
  add(10, 2.89061144f * x * y * z);
  add(11, -0.45704580f * y * (5 * zz - 1));
  add(12, 0.37317633f * z * (5 * zz - 3));
  add(13, -0.45704580f * x * (5 * zz - 1));
  add(14, 1.44530572f * z * (xx - yy));
  add(15, -0.59004359f * x * (xx - 3 * yy));
  return color;
}

// Writes the ellipse at `place` only if the splat touches a pixel, and its cap only if it is near too.
DEVICE Mark project_splat(const Call& call, int world, const Camera& camera, int cluster, int lane, int place,
                          float& w_high) {
  const Mark none{0, kNoTiles};
  const Settings& settings = call.settings;
  const Cluster& splats = call.geometry[cluster];
  const Owner owner = call.owners[cluster / kCluster];
  const Site& site = call.sites.of(world)[owner.site];
  const Affine to_camera = camera.from(site.rotation, site.position);
  const Mat& m = to_camera.linear;

  const float* const bounds =
      &call.bounds[(long long)(cluster / kCluster) * kBoundFields * kCluster + cluster % kCluster];
  const float from = fmaxf(bounds[7 * kCluster] * camera.focal(), camera.near);
  const float to = bounds[8 * kCluster] * camera.focal();
  const Vec mean = load3(&splats.mean[0][lane], kCluster);
  const Vec p = to_camera(mean);
  const float parent_depth = dot(m.z, load3(&splats.parent[0][lane], kCluster)) + to_camera.shift.z;
  if (!(p.z >= from && parent_depth < to)) return none;

  auto row = [&](int i) { return splats.covariance[i][lane]; };
  const Mat covariance{{row(0), row(1), row(2)}, {row(1), row(3), row(4)}, {row(2), row(4), row(5)}};
  const Vec sx = covariance(m.x);
  const Vec sy = covariance(m.y);
  const Vec sz = covariance(m.z);
  const float xx = dot(m.x, sx);
  const float xy = dot(m.y, sx);
  const float xz = dot(m.z, sx);
  const float yy = dot(m.y, sy);
  const float yz = dot(m.z, sy);
  const float zz = dot(m.z, sz);
  const float w = 1 / p.z;
  const float tx = p.x * w;
  const float ty = p.y * w;
  const float su = w * camera.fx;
  const float sv = w * camera.fy;
  struct Screen {
    float uu, uv, vv, uz, vz;  // the covariance on the screen, dilated, and that of the screen with depth
  };
  auto on_screen = [&](float ax, float ay, float dilation) {
    const float uz = xz - ax * zz;
    const float vz = yz - ay * zz;
    return Screen{(xx - ax * (xz + uz)) * su * su + dilation, (xy - ay * xz - ax * vz) * su * sv,
                  (yy - ay * (yz + vz)) * sv * sv + dilation, uz * su, vz * sv};
  };
  const Limits limits(camera, settings);
  const Screen s =
      on_screen(clamp(tx, limits.left, limits.right), clamp(ty, limits.top, limits.bottom), settings.dilation);
  const float inverse = 1 / (s.uu * s.vv - s.uv * s.uv);
  const float filter = owner.antialiased ? settings.dilation : settings.pixel_filter;
  const float dimming = filter > 0 ? sqrtf(fmaxf(((s.uu - filter) * (s.vv - filter) - s.uv * s.uv) * inverse, 0)) : 1;
  const float gain = splats.opacity[lane] * splats.growth[lane] * (settings.dilation - filter) * sqrtf(inverse);
  const float room = dimming * kMostGrowth;
  const float grown = splats.opacity[lane] * dimming + gain * room / (gain + room + 1e-12f);
  const float opacity = clamp(grown, 1e-10f, kMaxOpacity);
  // What it loses by ending early is added back.
  const float log_opacity =
      log2f(clamp((opacity - kMinAlpha) / (1 - kFaintCut), opacity, opacity + (settings.min_alpha - kMinAlpha)));
  const float reach = (log_opacity - log_cut(log_opacity, log2f(settings.min_alpha))) * 1.3863f;  // 2 ln 2
  const float x = tx * camera.fx + camera.cx;
  const float y = ty * camera.fy + camera.cy;
  const float rx = sqrtf(reach * s.uu);
  const float ry = sqrtf(reach * s.vv);
  const PixelBox box = cover(x - rx, x + rx, y - ry, y + ry, settings.width, settings.height);
  if (!(box.any() && fmaxf(rx, ry) > settings.radius_clip && inverse > 0 && inverse < 1e30f)) return none;

  // The densest point along each ray. The true Jacobian keeps a flat splat in its plane even off screen.
  const Screen t = on_screen(tx, ty, kSlopeDilation);
  const float least = fmaxf(t.uu * t.vv * kSlopeRounding, kSlopeDilation * kSlopeDilation);
  const float slope = -w * w / fmaxf(t.uu * t.vv - t.uv * t.uv, least);
  const float wx = (t.vv * t.uz - t.uv * t.vz) * slope;
  const float wy = (t.uu * t.vz - t.uv * t.uz) * slope;
  w_high = w * (1 + kReach * w * sqrtf(fmaxf(zz, 0)));
  if (settings.caps_near && is_near(w, w_high)) {
    const Screen whole = on_screen(tx, ty, settings.dilation);
    const float scale = kToExponent / fmaxf(whole.uu * whole.vv - whole.uv * whole.uv, 1e-4f);
    const float thickness = fmaxf(zz * w * w + wx * t.uz + wy * t.vz, 0);
    call.caps.of(world)[place] = {whole.vv * scale, -2 * whole.uv * scale, whole.uu * scale, thickness / kToExponent};
  }
  const float conic = inverse * kToExponent;
  const Vec eye = site.rotation.inverse(camera.position - site.position);
  const float* const sh = &call.sh[(long long)cluster * call.sh.columns * kCluster + lane];
  Vec c = harmonics(sh, owner.coefficients, normalize(mean - eye));
  c = {fmaxf(c.x, 0), fmaxf(c.y, 0), fmaxf(c.z, 0)};
  auto tint = [&](const float* map) { return dot(load3(map, 1), c) + map[3]; };
  call.ellipses.of(world)[place] = {x,
                                    y,
                                    s.vv * conic,
                                    -2 * s.uv * conic,
                                    s.uu * conic,
                                    log_opacity,
                                    w,
                                    wx,
                                    wy,
                                    w_high,
                                    {tint(site.color[0]), tint(site.color[1]), tint(site.color[2])},
                                    owner.site,
                                    s.uv / s.vv,
                                    s.uv / s.uu};
  return {unsigned(__float_as_int(p.z)), tile_box(box.left, box.top, box.right, box.bottom, settings.cell_bits)};
}

// The union of every lane's mark.
DEVICE ClusterMark warp_union(ClusterMark mark) {
  const int lane = threadIdx.x % 32;
  mark.w_high = warp_max(mark.w_high);
  for (int step = 1; step < 32; step *= 2)
    mark.tiles = __vminu4(mark.tiles, __shfl_sync(kAllLanes, mark.tiles, lane ^ step));
  return mark;
}

// Grid: (any number of blocks, worlds).
extern "C" __global__ void __launch_bounds__(kProjectThreads, 4) project(const __grid_constant__ Call call) {
  const int world = blockIdx.y;
  const int lane = threadIdx.x % 32;
  const int count = min(*call.wanted.of(world), call.chosen.rows);
  const Camera camera = *call.camera.of(world);
  for (int i = (blockIdx.x * kProjectThreads + threadIdx.x) / 32; i < count; i += gridDim.x * kProjectThreads / 32) {
    const int place = i * kCluster + lane;
    float w_high = 0;
    const Mark mark = project_splat(call, world, camera, call.chosen.of(world)[i], lane, place, w_high);
    const ClusterMark all = warp_union({w_high, mark.tiles});
    if (all.tiles != kNoTiles) call.marks.of(world)[place] = mark;
    if (lane == 0) call.cluster_marks.of(world)[i] = all;
  }
}

// Grid: (any number of blocks, worlds). A warp takes one span. Without levels of detail, neighbours in the list of
// clusters are neighbours in space, so most spans miss most tiles.
extern "C" __global__ void __launch_bounds__(kProjectThreads) mark_spans(const __grid_constant__ Call call) {
  const int world = blockIdx.y;
  const int lane = threadIdx.x % 32;
  const int count = min(*call.wanted.of(world), call.chosen.rows);
  const int warps = gridDim.x * kProjectThreads / 32;
  for (int span = (blockIdx.x * kProjectThreads + threadIdx.x) / 32; span * kSpan < count; span += warps) {
    ClusterMark own{0, kNoTiles};
    for (int i = span * kSpan + lane; i < min((span + 1) * kSpan, count); i += 32) {
      const ClusterMark mark = call.cluster_marks.of(world)[i];
      own = {fmaxf(own.w_high, mark.w_high), __vminu4(own.tiles, mark.tiles)};
    }
    const ClusterMark all = warp_union(own);
    if (lane == 0) call.span_marks.of(world)[span] = all;
  }
}
