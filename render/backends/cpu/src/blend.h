// Stage: blend ellipses into pixels, front to back.
#pragma once

#include "open_blocks.h"
#include "project.h"

namespace mjxsim {

// The splats in front of the triangles, for one vector of pixels.
template <typename V>
struct Blended {
  V transmittance;
  Vec3<V> color;
  V w;           // inverse depth times transmittance taken, summed
  V triangle_w;  // inverse depth of the triangle

  // Inverse depth of the splats' surface; 0 where they are too faint to make one.
  INLINE V surface() const { return keep(transmittance <= kSurface, w / (kDepthFrom - max(transmittance, kDepthTo))); }

  // Takes transmittance from twice `stop` down to `stop` smoothly to 0, so that no contour shows where pixels end.
  INLINE void fade_to_opaque(float stop) {
    const V after = min(max(2 * (transmittance - stop), 0.f), transmittance);
    const V gain = (1 - after) / (1 - clamp(transmittance, stop, 2 * stop));
    color = select(transmittance < 2 * stop, color * gain, color);
    transmittance = after;
  }
};

struct Canvas {
  Grid grid;
  std::vector<Blended<Wide>> blended_pixels;
  std::vector<WideInts> splats;  // which splat is the surface; empty unless asked for
  std::vector<Wide> parked;      // the transmittance of pixels that no splat still to come can reach
  OpenBlocks open;

  INLINE Blended<F> vector(unsigned i) const {
    const Blended<Wide>& b = blended_pixels[i / kVectorsInWide];
    auto part = [i](const Wide& field) { return as_vectors(&field)[i % kVectorsInWide]; };
    return {part(b.transmittance), {part(b.color.x), part(b.color.y), part(b.color.z)}, part(b.w), part(b.triangle_w)};
  }

  // Whether any pixel of a block can still take a splat.
  INLINE bool is_open(int column, int row) const {
    const Blended<Wide>* const block = &blended_pixels[grid.first_wide(column, row)];
    return any_above(max(block[0].transmittance, block[kWidesInBlock - 1].transmittance), Wide{});
  }
};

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

// Lowers a near splat's `power` to its true peak along each ray, and gives the inverse depth of that peak.
INLINE Wide apply_cap(const Ellipse& e, const Cap& cap, Wide dx, Wide dy, Wide& power) {
  const float share = std::min((e.w_high / e.w - 1) / (kReach * kNear) - 1, 1.f);
  const Wide exponent = min(cap.a * dx * dx + (cap.b * dx + cap.c * dy) * dy, 0.f);
  const Wide plane = max(1 + (e.wx * dx + e.wy * dy) / e.w, 1e-6f);
  const Wide stretch = plane * plane + cap.thickness * exponent;
  power += share * min(e.log_opacity + exponent / stretch - power, 0.f);
  return min(e.w * stretch / plane, e.w_high);
}

// Returns whether any pixel of the block is still open.
template <bool kFill, bool kOwners, bool kCapped>
INLINE bool paint(const Ellipse& e, const Cap* cap, int32_t splat, Wide x, Wide y, float stop, Blended<Wide>* block,
                  WideInts* owners) {
  const Wide dx = x - e.x;
  const Wide top = y - e.y;
  const Wide power_x = fma(dx * e.a, dx, wide(e.log_opacity));
  const Wide cross_x = dx * e.b;
  const Wide w_x = fma(dx, wide(e.wx), wide(e.w));
  const Wide w_low = wide(e.w) * kFurthest;
  bool open = false;
  for (int half = 0; half < kWidesInBlock; ++half) {
    Blended<Wide>& blended = block[half];
    const Wide dy = half ? top + 2 : top;
    Wide power = fma(fma(dy, wide(e.c), cross_x), dy, power_x);
    const Wide w = kCapped ? apply_cap(e, *cap, dx, dy, power) : min(max(fma(dy, wide(e.wy), w_x), w_low), e.w_high);
    const Wide before = blended.transmittance;
    const Wide alpha = keep((power >= e.cut) & (w > blended.triangle_w), min(exp2(power), kMaxAlpha));
    const Wide left = before - before * alpha;
    const WideInts goes_on = left > stop;
    const Wide after = keep(goes_on, left);
    const Wide weight = kFill ? max(before - max(left, stop), 0.f) : keep(goes_on, before * alpha);
    blended.transmittance = after;
    blended.color = blended.color + e.color * weight;
    blended.w = fma(max(min(before, kDepthFrom) - max(after, kDepthTo), 0.f), w, blended.w);
    if (kOwners) owners[half] = select(before > kSurface, wide(splat), owners[half]);
    open |= any_above(left, wide(stop));
  }
  return open;
}

template <bool kFill, bool kOwners>
STAGE void paint_strokes(const Strokes& strokes, int count, const Projected& projected, const Settings& settings,
                         Canvas& canvas) {
  const float stop = settings.stop;
  const bool caps_near = settings.caps_near;
  const Ellipse* const ellipses = projected.ellipses.room.data();
  const Grid grid = canvas.grid;
  Blended<Wide>* const blended_pixels = canvas.blended_pixels.data();
  WideInts* const owners = canvas.splats.data();
  int32_t closed[Strokes::kRoom], *last = closed;
  for (int s = 0; s < count; ++s) {
    const int index = strokes.ellipses[s];
    const int column = strokes.blocks[s] & 0xFFFF;
    const int row = strokes.blocks[s] >> 16;
    const int i = grid.first_wide(column, row);
    *last = strokes.blocks[s];
    const Ellipse& e = ellipses[index];
    const Wide x = Grid::x<Wide>(column);
    const Wide y = Grid::y<Wide>(row);
    const int32_t splat = kOwners ? projected.splats[index] : 0;
    WideInts* const owner = kOwners ? owners + i : nullptr;
    if (__builtin_expect(caps_near && is_near(e.w, e.w_high), false))
      last += !paint<kFill, kOwners, true>(e, &projected.caps[index], splat, x, y, stop, blended_pixels + i, owner);
    else
      last += !paint<kFill, kOwners, false>(e, nullptr, splat, x, y, stop, blended_pixels + i, owner);
  }
  for (const int32_t* block = closed; block < last; ++block) canvas.open.set(*block & 0xFFFF, *block >> 16, false);
}

// Strokes are listed in batches and then painted, so that no branch waits for a pixel's value.
STAGE inline void blend(const Projected& projected, const Buffer<Key>& order, const Settings& settings,
                        Canvas& canvas) {
  const auto paint_batch = canvas.splats.empty()
                               ? (settings.fill ? paint_strokes<true, false> : paint_strokes<false, false>)
                               : (settings.fill ? paint_strokes<true, true> : paint_strokes<false, true>);
  const Ellipse* const shapes = projected.ellipses.room.data();
  Strokes strokes;
  int count = 0;
  for (size_t n = 0; n < order.size; ++n) {
    const uint32_t index = order[n].index;
    __builtin_prefetch(&shapes[order[std::min(n + 8, order.size - 1)].index]);
    canvas.open.each_tile(Grid::rect(shapes[index].across, shapes[index].down), [&](uint64_t mask, int left, int top) {
      count = strokes.add(count, index, mask, left, top);
      if (count >= Strokes::kBatch) paint_batch(strokes, std::exchange(count, 0), projected, settings, canvas);
    });
  }
  paint_batch(strokes, count, projected, settings, canvas);
}

}  // namespace mjxsim
