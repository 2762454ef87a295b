// The pixels that splats are blended into: the twin of Blended in xla/splats/blend.py.
#pragma once

#include "open_blocks.h"

namespace mjxsim {

// One vector of pixels. While splats are blended, a pixel that has ended has the canvas's `ended` as its transmittance.
template <typename V>
struct Blended {
  V transmittance;
  Vec3<V> color;
  V w;           // inverse depth times transmittance taken, summed
  V triangle_w;  // inverse depth of the triangle

  // Inverse depth of the splats' surface; 0 where they are too faint to make one.
  INLINE V surface() const { return keep(transmittance <= kSurface, w / (kDepthFrom - max(transmittance, kDepthTo))); }
};

// What is added for a vector in which triangles cover a part of some pixel.
template <typename V>
struct Edge {
  V open;  // the share of each pixel with no triangle
  V triangle_transmittance;
  V parked;  // as the canvas's, of that transmittance
};

// What blending must find. Each includes those before it.
enum class Detail { kColor, kDepth, kOwner };

struct Canvas {
  static constexpr int32_t kNoEdge = -1;

  Grid grid;
  Detail detail;
  float ended;  // `stop` with `fill`, which saves a test at every splat; otherwise 0
  std::vector<Blended<Wide>> blended_pixels;
  std::vector<int32_t> edge_index;
  std::vector<Edge<Wide>> edges;
  std::vector<WideInts> splats;  // which splat is the surface; empty unless asked for
  std::vector<Wide> parked;      // the transmittance of pixels that no splat still to come can reach
  OpenBlocks open;

  struct Start {
    WideInts wanted;  // which pixels take splats
    Wide triangle_w, open;
  };

  // start(i) gives the Start of each wide vector.
  template <typename Function>
  void clear(const Settings& settings, Detail wanted_detail, Function start) {
    const Grid size = grid = Grid(settings.width, settings.height);
    detail = wanted_detail;
    ended = settings.fill ? settings.stop : 0;
    blended_pixels.resize(size.wides());
    edge_index.assign(size.wides(), kNoEdge);
    edges.clear();
    splats.resize(detail == Detail::kOwner ? size.wides() : 0);
    parked.assign(size.wides(), Wide{});
    size.each<Wide>([&](int i, Wide x, Wide y) {
      const Start own = start(i);
      const Wide transmittance = select(own.wanted & size.inside(x, y), wide(1.f), wide(ended));
      blended_pixels[i] = {transmittance, WideVecs{}, Wide{}, own.triangle_w};
      if (!any_above(min(own.triangle_w, own.open), Wide{})) return;
      edge_index[i] = edges.size();
      edges.push_back({own.open, transmittance, Wide{}});
    });
  }
  void clear(const Settings& settings, Detail wanted_detail) {
    clear(settings, wanted_detail, [](int) { return Start{wide(-1), Wide{}, Wide{}}; });
  }

  INLINE Blended<F> vector(unsigned i) const {
    const Blended<Wide>& b = blended_pixels[i / kVectorsInWide];
    auto part = [i](const Wide& field) { return as_vectors(&field)[i % kVectorsInWide]; };
    return {part(b.transmittance), {part(b.color.x), part(b.color.y), part(b.color.z)}, part(b.w), part(b.triangle_w)};
  }
  INLINE Edge<F> edge(unsigned i) const {
    const int index = edge_index[i / kVectorsInWide];
    const Blended<F> b = vector(i);
    if (index == kNoEdge) return {keep(b.triangle_w == 0, all(1.f)), b.transmittance, F{}};
    auto part = [i](const Wide& field) { return as_vectors(&field)[i % kVectorsInWide]; };
    return {part(edges[index].open), part(edges[index].triangle_transmittance), F{}};
  }

  // Whether any pixel of a block can still take a splat.
  INLINE bool is_open(int column, int row) const {
    Wide most{};
    for (int i = grid.first_wide(column, row), end = i + kWidesInBlock; i < end; ++i) {
      most = max(most, blended_pixels[i].transmittance);
      if (edge_index[i] != kNoEdge) most = max(most, edges[edge_index[i]].triangle_transmittance);
    }
    return any_above(most, wide(ended));
  }

  void open_blocks() {
    open.reset(grid);
    for (int row = 0; row < grid.rows; ++row)
      for (int column = 0; column < grid.columns; ++column)
        if (is_open(column, row)) open.set(column, row, true);
  }

  // Sets aside the pixels of a wide vector whose triangle is nearer than `w_high`, so that their block can close.
  INLINE void park(int i, float w_high) {
    Blended<Wide>& blended = blended_pixels[i];
    if (!any_above(blended.triangle_w, Wide{})) return;
    auto set_aside = [this](WideInts lanes, Wide& transmittance, Wide& aside) {
      aside = max(aside, keep(lanes, transmittance));
      transmittance = select(lanes, wide(ended), transmittance);
    };
    WideInts hidden = blended.triangle_w >= w_high;
    if (edge_index[i] != kNoEdge) {
      Edge<Wide>& own = edges[edge_index[i]];
      set_aside(hidden, own.triangle_transmittance, own.parked);
      hidden &= own.open == 0;
    }
    set_aside(hidden, blended.transmittance, parked[i]);
  }

  // Takes back what was parked. With `fill`, transmittance from twice `stop` down to `stop` then goes smoothly to 0,
  // so that no contour shows where pixels end.
  STAGE void finish() {
    auto faded = [this](Wide before) { return min(2 * (before - ended), before); };
    for (int i = 0; i < grid.wides(); ++i) {
      Blended<Wide>& blended = blended_pixels[i];
      Wide before = max(blended.transmittance, parked[i]);
      Wide after = blended.transmittance = faded(before);
      if (edge_index[i] != kNoEdge) {
        Edge<Wide>& own = edges[edge_index[i]];
        const Wide at_triangle = max(own.triangle_transmittance, own.parked);
        own.triangle_transmittance = faded(at_triangle);
        before = at_triangle + (before - at_triangle) * own.open;
        after = own.triangle_transmittance + (after - own.triangle_transmittance) * own.open;
      }
      blended.color = blended.color * select(after < before, (1 - after) / (1 - before), wide(1.f));
    }
  }
};

}  // namespace mjxsim
