// Stage: blend ellipses into pixels, front to back.
#pragma once

#include "open_blocks.h"
#include "project.h"

namespace mjxsim {

// The splats in front of the triangles, for one vector of pixels.
struct Blended {
  F transmittance;
  Vecs color;
  F w;           // inverse depth times transmittance taken, summed
  F triangle_w;  // inverse depth of the triangle

  // Inverse depth of the splats' surface; 0 where they are too faint to make one.
  INLINE F surface() const { return keep(transmittance <= kSurface, w / (kDepthFrom - max(transmittance, kDepthTo))); }

  // Takes transmittance from twice `stop` down to `stop` smoothly to 0, so that no contour shows where pixels end.
  INLINE void fade_to_opaque(float stop) {
    const F after = min(max(2 * (transmittance - stop), 0.f), transmittance);
    const F gain = (1 - after) / (1 - clamp(transmittance, stop, 2 * stop));
    color = color * select(transmittance < 2 * stop, gain, all(1.f));
    transmittance = after;
  }
};

struct Canvas {
  Grid grid;
  std::vector<Blended> blended_pixels;
  std::vector<I> splats;  // which splat is the surface; empty unless asked for
  std::vector<F> parked;  // the transmittance of pixels that no splat still to come can reach
  OpenBlocks open;
};

// One ellipse in one block.
struct Stroke {
  uint32_t ellipse;
  uint32_t block;  // column, and the row in the high half
};

// Lists the open blocks of one tile, eight at a time whether or not there are as many, to spare the branches.
INLINE Stroke* list_strokes(Stroke* out, uint32_t ellipse, uint64_t mask, int left, int top) {
  Stroke* const end = out + __builtin_popcountll(mask);
  const uint32_t corner = left | top << 16;
  do {
    for (int i = 0; i < 8; ++i, mask &= mask - 1) {
      const uint32_t bit = __builtin_ctzll(mask | 1ull << 63);
      *out++ = {ellipse, corner + (bit * 0x2001 & 0x70007)};
    }
  } while (mask);
  return end;
}

// Lowers a near splat's `power` to its true peak along each ray, and gives the inverse depth of that peak.
INLINE F apply_cap(const Ellipse& e, const Cap& cap, F dx, F dy, F& power) {
  const float share = std::min((e.w_high / e.w - 1) / (kReach * kNear) - 1, 1.f);
  const F exponent = min(cap.a * dx * dx + (cap.b * dx + cap.c * dy) * dy, 0.f);
  const F plane = max(1 + (e.wx * dx + e.wy * dy) / e.w, 1e-6f);
  const F stretch = plane * plane + cap.thickness * exponent;
  power += share * min(e.log_opacity + exponent / stretch - power, 0.f);
  return min(e.w * stretch / plane, e.w_high);
}

// Returns whether any pixel of the block is still open.
template <bool kFill, bool kOwners, bool kCapped>
INLINE bool paint(const Ellipse& e, const Cap* cap, F x, F y, float log_min_alpha, float stop, Blended* blended_pixels,
                  I* owners) {
  const F dx = x - e.x;
  const F top = y - e.y;
  const F power_x = fma(dx * e.a, dx, all(e.log_opacity));
  const F cross_x = dx * e.b;
  const F w_x = fma(dx, all(e.wx), all(e.w));
  const F cut = log_cut(all(e.log_opacity), log_min_alpha);
  I open{};
  for (int half = 0; half < 2; ++half) {
    Blended& blended = blended_pixels[half];
    const F dy = half ? top + 2 : top;
    F power = fma(fma(dy, all(e.c), cross_x), dy, power_x);
    const F w = kCapped ? apply_cap(e, *cap, dx, dy, power) : clamp(fma(dy, all(e.wy), w_x), e.w * kFurthest, e.w_high);
    const F before = blended.transmittance;
    const F alpha = keep((power >= cut) & (w > blended.triangle_w), min(exp2(power), kMaxAlpha));
    const F left = before - before * alpha;
    const I goes_on = left > stop;
    const F after = keep(goes_on, left);
    const F weight = kFill ? max(before - max(left, stop), 0.f) : keep(goes_on, before * alpha);
    blended.transmittance = after;
    blended.color = blended.color + e.color * weight;
    blended.w = fma(max(min(before, kDepthFrom) - max(after, kDepthTo), 0.f), w, blended.w);
    if (kOwners) owners[half] = select(before > kSurface, all(e.splat), owners[half]);
    open |= goes_on;
  }
  return any(open);
}

constexpr int kStrokeBatch = 256;

template <bool kFill, bool kOwners>
STAGE void paint_strokes(const Stroke* strokes, const Stroke* end, const Projected& projected, const Settings& settings,
                         Canvas& canvas) {
  const float log_min_alpha = log2(all(settings.min_alpha))[0];
  const float stop = settings.stop;
  const bool caps_near = settings.caps_near;
  const Ellipse* const ellipses = projected.ellipses.room.data();
  const int columns = canvas.grid.columns;
  Blended* const blended_pixels = canvas.blended_pixels.data();
  I* const owners = canvas.splats.data();
  uint32_t closed[kStrokeBatch + 64], *last = closed;
  for (const Stroke* s = strokes; s < end; ++s) {
    const int column = s->block & 0xFFFF;
    const int row = s->block >> 16;
    const int i = 2 * (row * columns + column);
    *last = s->block;
    const Ellipse& e = ellipses[s->ellipse];
    const F x = Grid::x(column);
    const F y = Grid::y(row);
    I* const owner = kOwners ? owners + i : nullptr;
    if (__builtin_expect(caps_near && is_near(e.w, e.w_high), false))
      last += !paint<kFill, kOwners, true>(e, &projected.caps[s->ellipse], x, y, log_min_alpha, stop,
                                           blended_pixels + i, owner);
    else
      last += !paint<kFill, kOwners, false>(e, nullptr, x, y, log_min_alpha, stop, blended_pixels + i, owner);
  }
  for (const uint32_t* block = closed; block < last; ++block) canvas.open.set(*block & 0xFFFF, *block >> 16, false);
}

// Strokes are listed in batches and then painted, so that no branch waits for a pixel's value.
STAGE inline void blend(const Projected& projected, const Buffer<Key>& order, const Settings& settings,
                        Canvas& canvas) {
  const auto paint_batch = canvas.splats.empty()
                               ? (settings.fill ? paint_strokes<true, false> : paint_strokes<false, false>)
                               : (settings.fill ? paint_strokes<true, true> : paint_strokes<false, true>);
  const Ellipse* const shapes = projected.ellipses.room.data();
  Stroke strokes[kStrokeBatch + 64], *end = strokes;
  for (size_t n = 0; n < order.size; ++n) {
    const uint32_t index = order[n].index;
    __builtin_prefetch(&shapes[order[std::min(n + 8, order.size - 1)].index]);
    canvas.open.each_tile(Grid::rect(shapes[index].across, shapes[index].down), [&](uint64_t mask, int left, int top) {
      end = list_strokes(end, index, mask, left, top);
      if (end >= strokes + kStrokeBatch)
        paint_batch(strokes, std::exchange(end, +strokes), projected, settings, canvas);
    });
  }
  paint_batch(strokes, end, projected, settings, canvas);
}

}  // namespace mjxsim
