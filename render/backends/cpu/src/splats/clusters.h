// Stage: cull splat clusters and choose their level of detail.
#pragma once

#include "../grid.h"
#include "sort.h"

namespace mjxsim {

// A site as one camera sees it.
struct SiteView {
  Affine to_camera;
  Vec eye;  // in the site's frame
};

// The tangents beyond which gsplat holds the projection's Jacobian.
struct Limits {
  float left, right, top, bottom;
  Limits(const Camera& c, const Grid& g)
      : left(-(c.cx + kFrustumMargin * g.width) / c.fx),
        right((g.width - c.cx + kFrustumMargin * g.width) / c.fx),
        top(-(c.cy + kFrustumMargin * g.height) / c.fy),
        bottom((g.height - c.cy + kFrustumMargin * g.height) / c.fy) {}
};

struct Candidate {
  int32_t cluster;
  float w_high;  // no pixel of its splats is nearer
  Rect rect;
  float from, to;  // a splat is drawn from this depth of its own, to that depth of its parent
  bool straddles;  // whether any parent may be that deep
};

struct Candidates {
  std::vector<SiteView> sites;
  std::vector<Candidate> list;
  Buffer<Key> order;  // by the depth of the nearest centre
};

struct Boxes {
  Grid::Cover cover;
  F nearest, w_high, from, to;
  I straddles;
};

// Where the splats within eight bounds may show. field(i) gives row i of the bounds.
template <typename Field>
INLINE Boxes project_bounds(Field field, const Affine& to_camera, const Camera& camera, const Grid& grid,
                            float dilation) {
  const Mat& m = to_camera.linear;
  const Vecs centre = to_camera(Vecs{field(0), field(1), field(2)});
  const Vecs half = Mat{abs(m.x), abs(m.y), abs(m.z)}(Vecs{field(3), field(4), field(5)}) +
                    all(Vec{1, 1, 1}) * (1e-5f * (abs(centre.x) + abs(centre.y) + abs(centre.z)));
  const F sigma = field(6);
  const F nearest = max(centre.z - half.z, camera.near);
  const F furthest = centre.z + half.z;
  const F from = max(field(7) * camera.focal(), camera.near);
  const F to = field(8) * camera.focal();
  const I chosen = (furthest >= from) & (nearest - field(9) < to);
  const F w_near = 1 / nearest;
  const F w_far = 1 / furthest;
  const Limits limits(camera, grid);
  auto span = [&](F middle, F extent, float focal, float principal, float low_limit, float high_limit) {
    const F low = min((middle - extent) * w_near, (middle - extent) * w_far);
    const F high = max((middle + extent) * w_near, (middle + extent) * w_far);
    const F tangent = max(abs(clamp(low, low_limit, high_limit)), abs(clamp(high, low_limit, high_limit)));
    const F spread = sigma * w_near * focal;
    const F margin = kReach * sqrt(spread * spread * (1 + tangent * tangent) + dilation) + 0.01f;
    return std::pair(low * focal + principal - margin, high * focal + principal + margin);
  };
  const auto [left, right] = span(centre.x, half.x, camera.fx, camera.cx, limits.left, limits.right);
  const auto [top, bottom] = span(centre.y, half.y, camera.fy, camera.cy, limits.top, limits.bottom);
  Boxes out{grid.cover(left, right, top, bottom),
            nearest,
            1.001f * w_near * (1 + kReach * sigma * w_near),
            from,
            to,
            furthest + field(9) >= to};
  out.cover.any &= chosen;
  return out;
}

STAGE inline void choose_clusters(const Cloud& cloud, const View& view, const Grid& grid, float dilation,
                                  Candidates& out) {
  const Camera& camera = *view.camera;
  out.sites.resize(view.sites.size);
  for (int s = 0; s < view.sites.size; ++s) {
    const Site& site = view.sites[s];
    out.sites[s] = {camera.from(site.rotation, site.position),
                    site.rotation.transposed()(camera.position - site.position)};
  }
  out.list.clear();
  out.order.size = 0;
  auto add_group = [&](int group, const Affine& to_camera) {
    for (int first = 0; first < kCluster; first += kLanes) {
      const float* rows = cloud.bounds + int64_t(group) * kBoundFields * kCluster + first;
      const Boxes boxes =
          project_bounds([&](int i) { return load(rows + i * kCluster); }, to_camera, camera, grid, dilation);
      each_bit(bits(boxes.cover.any), [&](int lane) {
        *out.order.end(1) = {depth_bits(boxes.nearest[lane]), uint32_t(out.order.size)};
        ++out.order.size;
        out.list.push_back({group * kCluster + first + lane, boxes.w_high[lane], boxes.cover[lane], boxes.from[lane],
                            boxes.to[lane], boxes.straddles[lane] != 0});
      });
    }
  };
  for (int first = 0, count; first < cloud.owners.size; first += count) {
    const int site = cloud.owners[first].site;
    for (count = 1; count < kLanes && first + count < cloud.owners.size && cloud.owners[first + count].site == site;)
      ++count;
    if (view.sites[site].visible == 0) continue;
    const I rows = each_lane<I>([&](int i) { return (first + std::min(i, count - 1)) * kBoundFields; });
    const Affine& to_camera = out.sites[site].to_camera;
    const Boxes boxes =
        project_bounds([&](int i) { return gather(cloud.groups + i, rows); }, to_camera, camera, grid, dilation);
    each_bit(bits(boxes.cover.any) & ((1 << count) - 1), [&](int lane) { add_group(first + lane, to_camera); });
  }
}

}  // namespace mjxsim
