// One block sorts and blends one tile's splats in shared memory. There is no list of (tile, splat) pairs and no global
// sort: the tile finds its own splats through the clusters' boxes, nearest first if they do not all fit at once.
#pragma once

#include "types.cuh"

constexpr int kTileThreads = kTile * kTile;
constexpr int kTileWarps = kTileThreads / 32;
constexpr int kRoom = 2048;  // splats that are sorted at once
constexpr int kBucketBits = 10;
constexpr int kBuckets = 1 << kBucketBits;

constexpr int kInfinityBits = 0x7F800000;  // of a float

using Key = unsigned long long;  // depth, then the place in the world's ellipses

// Front to back. Splats at one depth keep the order of their file; they are rare, so only they read their ranks.
DEVICE bool precedes(const Call& call, int world, Key a, Key b) {
  if (a >> 32 != b >> 32 || a == b) return a < b;
  auto rank = [&](unsigned place) {
    return call.rank[(long long)call.chosen.of(world)[place / kCluster] * kCluster + place % kCluster];
  };
  return rank(a) < rank(b);
}

// The splats in front of the triangles, for one pixel: the twin of Blended in xla/splats/blend.py.
struct Blended {
  float transmittance;
  Vec color;
  float w;           // inverse depth times transmittance taken, summed
  float triangle_w;  // inverse depth of the triangle
  int site;
  float open;  // the share of the pixel with no triangle
  float triangle_transmittance;
  // Splats that are not nearer than this inverse depth change nothing.
  DEVICE float limit() const { return open > 0 && transmittance > 0 ? 0 : triangle_w; }
  DEVICE bool has_ended() const { return triangle_transmittance == 0; }  // which is never the less
  // Inverse depth of the splats' surface; 0 where they are too faint to make one.
  DEVICE float surface() const {
    return transmittance <= kSurface ? w / (kDepthFrom - fmaxf(transmittance, kDepthTo)) : 0;
  }
  // Takes transmittance from twice `stop` down to `stop` smoothly to 0, so that no contour shows where pixels end.
  DEVICE void fade_to_opaque(float stop) {
    const float before = mix(fmaxf(triangle_transmittance, stop), fmaxf(transmittance, stop), open);
    transmittance = clamp(2 * (transmittance - stop), 0, transmittance);
    triangle_transmittance = clamp(2 * (triangle_transmittance - stop), 0, triangle_transmittance);
    const float after = mix(triangle_transmittance, transmittance, open);
    if (after < before) color = color * ((1 - after) / (1 - before));
  }
};

struct Workspace {
  Key keys[kRoom];
  union {
    Key bucketed[kRoom];
    struct {
      Ellipse ellipse;
      Cap cap;  // read only for near splats; it also spreads neighbours over the banks
    } batch[kTileThreads];
  };
  int ends[kBuckets], warp_totals[kTileWarps];
  int found, least_depth, most_depth, least_triangle_w;  // the last three as bits
};

// Lists this tile's splats with keys in (after, last]. `found` may pass kRoom; only that many are stored.
DEVICE void gather(const Call& call, int world, TileBox tile, Key after, Key last, Workspace& work) {
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int clusters = min(*call.wanted.of(world), call.chosen.rows);
  const ClusterMark* const cluster_marks = call.cluster_marks.of(world);
  const Mark* const marks = call.marks.of(world);
  auto touches = [tile](TileBox box) { return __vminu4(box, tile) == box; };
  auto shows = [&](ClusterMark mark) {
    return touches(mark.tiles) && mark.w_high > __int_as_float(work.least_triangle_w);
  };
  int least = 0x7FFFFFFF;
  int most = 0;
  static_assert(kSpan == kTileThreads, "the block tests one span's clusters at a time");
  auto gather_span = [&](int span) {
    const int first = span * kSpan + warp;
    const int own = first + lane * kTileWarps;
    const bool seen = own < clusters && shows(cluster_marks[own]);
    for (unsigned some = __ballot_sync(kAllLanes, seen); some; some &= some - 1) {
      const int place = (first + (__ffs(some) - 1) * kTileWarps) * kCluster + lane;
      const Mark mark = marks[place];
      const Key key = Key(mark.depth) << 32 | place;
      if (touches(mark.tiles) && precedes(call, world, after, key) && !precedes(call, world, last, key)) {
        const int at = atomicAdd(&work.found, 1);
        if (at < kRoom) work.keys[at] = key;
        least = min(least, int(mark.depth));
        most = max(most, int(mark.depth));
      }
    }
  };
  for (int first = 0; first * kSpan < clusters; first += 32) {
    const int own = first + lane;
    const bool seen = own * kSpan < clusters && (call.span_marks.rows == 0 || shows(call.span_marks.of(world)[own]));
    for (unsigned some = __ballot_sync(kAllLanes, seen); some; some &= some - 1) gather_span(first + __ffs(some) - 1);
  }
  atomicMin(&work.least_depth, least);
  atomicMax(&work.most_depth, most);
}

// Deals the keys into buckets by depth, then ranks each within its bucket. `ends` must be zero.
DEVICE void sort(const Call& call, int world, Workspace& work, int count) {
  const int least = work.least_depth;
  const int shift = max(32 - __clz(work.most_depth - least) - kBucketBits, 0);
  auto bucket = [&](Key key) { return (int(key >> 32) - least) >> shift; };
  for (int i = threadIdx.x; i < count; i += kTileThreads) atomicAdd(&work.ends[bucket(work.keys[i])], 1);
  __syncthreads();

  constexpr int kEach = kBuckets / kTileThreads;
  int* const own = work.ends + kEach * threadIdx.x;
  int sizes[kEach], total = 0;
  for (int k = 0; k < kEach; ++k) total += sizes[k] = own[k];
  int start = warp_running_sum(total);
  if (threadIdx.x % 32 == 31) work.warp_totals[threadIdx.x / 32] = start;
  __syncthreads();
  for (int warp = 0; warp < kTileWarps; ++warp) start += warp < threadIdx.x / 32 ? work.warp_totals[warp] : 0;
  start -= total;
  for (int k = 0; k < kEach; ++k) own[k] = start, start += sizes[k];
  __syncthreads();

  for (int i = threadIdx.x; i < count; i += kTileThreads)
    work.bucketed[atomicAdd(&work.ends[bucket(work.keys[i])], 1)] = work.keys[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kTileThreads) {
    const Key key = work.bucketed[i];
    const int b = bucket(key);
    const int first = b ? work.ends[b - 1] : 0;
    const int end = work.ends[b];
    int rank = first;
    for (int other = first; other < end; ++other) rank += precedes(call, world, work.bucketed[other], key);
    work.keys[rank] = key;
  }
  __syncthreads();
}

// The most that log2(alpha) reaches over a box of pixel centres.
DEVICE float peak(const Ellipse& e, float left, float right, float top, float bottom) {
  left -= e.x;
  right -= e.x;
  top -= e.y;
  bottom -= e.y;
  auto power = [&](float dx, float dy) { return (e.a * dx + e.b * dy) * dx + e.c * dy * dy; };
  const float dx = clamp(0, left, right);
  const float dy = clamp(0, top, bottom);
  return e.log_opacity +
         fmaxf(power(dx, clamp(e.ridge_y * dx, top, bottom)), power(clamp(e.ridge_x * dy, left, right), dy));
}

// Lowers a near splat's `power` to its true peak along a ray, and gives the inverse depth of that peak.
DEVICE float apply_cap(const Ellipse& e, const Cap& cap, float dx, float dy, float& power) {
  const float share = fminf((e.w_high / e.w - 1) / (kReach * kNear) - 1, 1);
  const float exponent = fminf(cap.a * dx * dx + (cap.b * dx + cap.c * dy) * dy, 0);
  const float plane = fmaxf(1 + (e.wx * dx + e.wy * dy) / e.w, 1e-6f);
  const float stretch = plane * plane + cap.thickness * exponent;
  power += share * fminf(e.log_opacity + exponent / stretch - power, 0);
  return fminf(e.w * stretch / plane, e.w_high);
}

// Lowers a transmittance by a splat's alpha, and gives the weight of the splat's colour.
DEVICE float absorb(float& transmittance, float alpha, const Settings& settings) {
  const float before = transmittance;
  const float left = before - before * alpha;
  const bool goes_on = left > settings.stop;
  transmittance = goes_on ? left : 0;
  return goes_on || settings.fill ? fmaxf(before - fmaxf(left, settings.stop), 0) : 0;
}

DEVICE void paint(const Ellipse& e, const Cap& cap, float x, float y, float log_min_alpha, const Settings& settings,
                  Blended& blended) {
  const float dx = x - e.x;
  const float dy = y - e.y;
  float power = fmaf(fmaf(dy, e.c, dx * e.b), dy, fmaf(dx * e.a, dx, e.log_opacity));
  float w = clamp(fmaf(dy, e.wy, fmaf(dx, e.wx, e.w)), e.w * kFurthest, e.w_high);
  if (settings.caps_near && is_near(e.w, e.w_high)) w = apply_cap(e, cap, dx, dy, power);  // as the whole warp does
  const float alpha = power >= log_cut(e.log_opacity, log_min_alpha) ? fminf(exp2f(power), kMaxAlpha) : 0;
  const bool in_front = w > blended.triangle_w;
  const float before = blended.transmittance;
  const float beside = absorb(blended.transmittance, in_front || blended.open > 0 ? alpha : 0, settings);
  const float over = absorb(blended.triangle_transmittance, in_front ? alpha : 0, settings);
  blended.color = blended.color + e.color * mix(over, beside, blended.open);
  blended.w = fmaf(fmaxf(fminf(before, kDepthFrom) - fmaxf(blended.transmittance, kDepthTo), 0), w, blended.w);
  if (before > kSurface) blended.site = e.site;
}

// A warp holds 8 x 4 pixels. It tests 32 splats at once against the box around its open pixels, and paints those that
// reach it.
DEVICE void paint_batch(const Workspace& work, int size, float x, float y, const Settings& settings, Blended& blended) {
  const int lane = threadIdx.x % 32;
  const float left = x - lane % 8;
  const float top = y - lane / 8;
  const float log_min_alpha = log2f(settings.min_alpha);
  for (int first = 0; first < size; first += 32) {
    const Ellipse& own = work.batch[min(first + lane, size - 1)].ellipse;
    const float w_high = warp_max(own.w_high);
    const unsigned open = __ballot_sync(kAllLanes, !blended.has_ended() && blended.limit() < w_high);
    if (!open) continue;
    const unsigned columns = (open | open >> 8 | open >> 16 | open >> 24) & 255;
    const float most = peak(own, left + (__ffs(columns) - 1), left + (31 - __clz(columns)), top + (__ffs(open) - 1) / 8,
                            top + (31 - __clz(open)) / 8);
    const bool reaches = first + lane < size && most >= log_cut(own.log_opacity, log_min_alpha) - 0.01f;
    for (unsigned some = __ballot_sync(kAllLanes, reaches); some; some &= some - 1) {
      const auto& splat = work.batch[first + __ffs(some) - 1];
      paint(splat.ellipse, splat.cap, x, y, log_min_alpha, settings, blended);
    }
  }
}

DEVICE void blend(const Call& call, int world, int tile_x, int tile_y, float x, float y, Blended& blended) {
  __shared__ Workspace work;
  const int left = tile_x * kTile;
  const int top = tile_y * kTile;
  const TileBox tile = tile_box(left, top, left, top, call.settings.cell_bits);
  const Key end = ~Key(0);
  for (Key after = 0, last = end; after != end;) {
    if (threadIdx.x == 0) {
      work.found = work.most_depth = 0;
      work.least_depth = work.least_triangle_w = kInfinityBits;
    }
    for (int i = threadIdx.x; i < kBuckets; i += kTileThreads) work.ends[i] = 0;
    __syncthreads();
    atomicMin(&work.least_triangle_w, blended.has_ended() ? kInfinityBits : __float_as_int(blended.limit()));
    __syncthreads();
    gather(call, world, tile, after, last, work);
    __syncthreads();
    const int count = work.found;
    if (count == 0) return;
    sort(call, world, work, min(count, kRoom));
    if (count > kRoom) {  // What was stored is a sample, whose quantile bounds a slab that should fit.
      last = work.keys[3 * kRoom / 4 * kRoom / count];
      continue;
    }
    for (int first = 0; first < count; first += kTileThreads) {
      const int size = min(count - first, kTileThreads);
      if (threadIdx.x < size) {
        const unsigned place = work.keys[first + threadIdx.x];
        auto& own = work.batch[threadIdx.x];
        own.ellipse = call.ellipses.of(world)[place];
        if (call.settings.caps_near && is_near(own.ellipse.w, own.ellipse.w_high)) own.cap = call.caps.of(world)[place];
      }
      __syncthreads();
      paint_batch(work, size, x, y, call.settings, blended);
      if (!__syncthreads_or(!blended.has_ended())) return;
    }
    after = last;
    last = end;
  }
}
