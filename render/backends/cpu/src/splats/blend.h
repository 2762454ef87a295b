// Stage: blend ellipses into pixels, front to back.
#pragma once

#include "canvas.h"
#include "project.h"

namespace mjxsim {

// A batch of strokes. A stroke is one ellipse in one block.
struct Strokes {
  static constexpr int kBatch = 256;
  static constexpr int kRoom = kBatch + 64;  // one tile more

  int32_t ellipses[kRoom];
  int32_t blocks[kRoom];  // column, and the row in the high half

  // Lists the open blocks of one tile from `count` on, and returns the new count. They are written eight at a time
  // whether or not there are as many, to spare the branches.
  INLINE int add(int count, int32_t ellipse, uint64_t mask, int left, int top) {
    const int end = count + __builtin_popcountll(mask);
    const int32_t corner = left | top << 16;
    do {
      std::fill_n(ellipses + count, 8, ellipse);
      take_eight_bits(mask, blocks + count, [corner](auto bit) { return corner + ((bit | bit << 13) & 0x70007); });
      count += 8;
    } while (mask);
    return end;
  }
};

// Every stroke of a picture, in order, for its gradient.
struct StrokeLog {
  std::vector<int32_t> ellipses, blocks;

  void add(const Strokes& strokes, int count) {
    ellipses.insert(ellipses.end(), strokes.ellipses, strokes.ellipses + count);
    blocks.insert(blocks.end(), strokes.blocks, strokes.blocks + count);
  }
};

// Lowers a near splat's `power` to its true peak along each ray, and gives the inverse depth of that peak.
INLINE Wide apply_cap(const Ellipse& e, const Cap& cap, Wide dx, Wide dy, Wide& power) {
  const float share = std::min((e.w_high / e.w - 1) / (kReach * kNear) - 1, 1.f);
  const Wide exponent = min(cap.a * dx * dx + (cap.b * dx + cap.c * dy) * dy, 0.f);
  const Wide plane = max(1 + (e.wx * dx + e.wy * dy) / e.w, 1e-6f);
  const Wide stretch = plane * plane + cap.thickness * exponent;
  power += share * min(e.log_opacity + exponent / stretch - power, 0.f);
  return min(e.w * stretch / plane, e.w_high);
}

// One ellipse over one vector of pixels.
struct Marks {
  Wide dx, dy;
  Wide alpha, w;    // alpha may be over 1
  WideInts inside;  // where it has not ended

  template <bool kCapped>
  static INLINE Marks of(const Ellipse& e, const Cap* cap, Wide x, Wide y) {
    const Wide dx = x - e.x;
    const Wide dy = y - e.y;
    Wide power = fma(fma(dy, wide(e.c), dx * e.b), dy, fma(dx * e.a, dx, wide(e.log_opacity)));
    const Wide plane = fma(dy, wide(e.wy), fma(dx, wide(e.wx), wide(e.w)));
    const Wide w = kCapped ? apply_cap(e, *cap, dx, dy, power) : min(max(plane, wide(e.w * kFurthest)), e.w_high);
    return {dx, dy, exp2(power), w, power >= e.cut};
  }
};

// What a splat does to the pixels `lanes`.
template <bool kFill>
struct Absorbed {
  Wide after;   // their transmittance
  Wide weight;  // of its colour

  INLINE Absorbed(Wide before, WideInts lanes, Wide alpha, float stop) {
    if constexpr (kFill) {
      after = select(lanes, max(before - before * alpha, stop), before);
      weight = before - after;
    } else {
      const Wide taken = before * keep(lanes, min(alpha, kMaxAlpha));
      const WideInts goes_on = before - taken > stop;
      after = keep(goes_on, before - taken);
      weight = keep(goes_on, taken);
    }
  }
};

INLINE Wide depth_weight(Wide before, Wide after) { return max(min(before, kDepthFrom) - max(after, kDepthTo), 0.f); }

// Returns the most transmittance that each pixel has left. `edge` may be null.
template <bool kFill, Detail kDetail>
INLINE Wide paint(const Marks& marks, const Vec& color, float stop, Blended<Wide>& blended, Edge<Wide>* edge) {
  const Wide before = blended.transmittance;
  const WideInts in_front = kDetail == Detail::kColor ? marks.inside : marks.inside & (marks.w > blended.triangle_w);
  auto add = [&](Wide after, Wide weight) {
    blended.transmittance = after;
    blended.color = blended.color + color * weight;
    if (kDetail != Detail::kColor) blended.w = fma(depth_weight(before, after), marks.w, blended.w);
  };
  if (kDetail == Detail::kColor || __builtin_expect(!edge, true)) {
    const Absorbed<kFill> absorbed(before, in_front, marks.alpha, stop);
    add(absorbed.after, absorbed.weight);
    return absorbed.after;
  }
  const Absorbed<kFill> beside(before, in_front | (marks.inside & (edge->open > 0)), marks.alpha, stop);
  const Absorbed<kFill> over(edge->triangle_transmittance, in_front, marks.alpha, stop);
  edge->triangle_transmittance = over.after;
  add(beside.after, fma(beside.weight - over.weight, edge->open, over.weight));
  return max(beside.after, over.after);
}

template <bool kFill, Detail kDetail>
STAGE void paint_strokes(const Strokes& strokes, int count, const Projected& projected, const Settings& settings,
                         Canvas& canvas) {
  const float stop = settings.stop;
  const bool caps_near = settings.caps_near;
  const Ellipse* const ellipses = projected.ellipses.room.data();
  const Grid grid = canvas.grid;
  Blended<Wide>* const blended_pixels = canvas.blended_pixels.data();
  const int32_t* const edge_index = canvas.edge_index.data();
  Edge<Wide>* const edges = canvas.edges.data();
  WideInts* const owners = canvas.splats.data();
  int32_t closed[Strokes::kRoom], *last = closed;
  for (int s = 0; s < count; ++s) {
    const int index = strokes.ellipses[s];
    const int column = strokes.blocks[s] & 0xFFFF;
    const int row = strokes.blocks[s] >> 16;
    *last = strokes.blocks[s];
    const Ellipse& e = ellipses[index];
    Wide most_left{};
    for (int half = 0; half < kWidesInBlock; ++half) {
      const int i = grid.first_wide(column, row) + half;
      const Wide x = Grid::x<Wide>(column);
      const Wide y = half ? Grid::y<Wide>(row) + 2 : Grid::y<Wide>(row);
      if (kDetail == Detail::kOwner)
        owners[i] = select(blended_pixels[i].transmittance > kSurface, wide(projected.splats[index]), owners[i]);
      Edge<Wide>* const edge = edge_index[i] == Canvas::kNoEdge ? nullptr : edges + edge_index[i];
      const Wide left =
          __builtin_expect(caps_near && is_near(e.w, e.w_high), false)
              ? paint<kFill, kDetail>(Marks::of<true>(e, &projected.caps[index], x, y), e.color, stop,
                                      blended_pixels[i], edge)
              : paint<kFill, kDetail>(Marks::of<false>(e, nullptr, x, y), e.color, stop, blended_pixels[i], edge);
      most_left = half ? max(most_left, left) : left;
    }
    last += !any_above(most_left, wide(kFill ? stop : 0));
  }
  for (const int32_t* block = closed; block < last; ++block) canvas.open.set(*block & 0xFFFF, *block >> 16, false);
}

template <bool kFill>
inline auto stroke_painter(Detail detail) {
  return detail == Detail::kColor   ? paint_strokes<kFill, Detail::kColor>
         : detail == Detail::kDepth ? paint_strokes<kFill, Detail::kDepth>
                                    : paint_strokes<kFill, Detail::kOwner>;
}

// Strokes are listed in batches and then painted, so that no branch waits for a pixel's value.
STAGE inline void blend(const Projected& projected, const Buffer<Key>& order, const Settings& settings, Canvas& canvas,
                        StrokeLog* log) {
  const auto paint_kind = settings.fill ? stroke_painter<true>(canvas.detail) : stroke_painter<false>(canvas.detail);
  const Ellipse* const shapes = projected.ellipses.room.data();
  Strokes strokes;
  int count = 0;
  auto paint_batch = [&] {
    if (log) log->add(strokes, count);
    paint_kind(strokes, std::exchange(count, 0), projected, settings, canvas);
  };
  for (size_t n = 0; n < order.size; ++n) {
    const uint32_t index = order[n].index;
    __builtin_prefetch(&shapes[order[std::min(n + 8, order.size - 1)].index]);
    canvas.open.each_tile(Grid::rect(shapes[index].across, shapes[index].down), [&](uint64_t mask, int left, int top) {
      count = strokes.add(count, index, mask, left, top);
      if (count >= Strokes::kBatch) paint_batch();
    });
  }
  paint_batch();
}

}  // namespace mjxsim
