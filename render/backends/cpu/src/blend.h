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

// Returns whether any pixel of the block is still open.
template <bool kFill, bool kOwners>
INLINE bool paint(const Ellipse& e, F x, F y, float log_min_alpha, float stop, Blended* blended_pixels, I* owners) {
  const F dx = x - e.x;
  const F top = y - e.y;
  const F power_x = fma(dx * e.a, dx, all(e.log_opacity));
  const F cross_x = dx * e.b;
  const F w_x = fma(dx, all(e.wx), all(e.w));
  I open{};
  for (int half = 0; half < 2; ++half) {
    Blended& blended = blended_pixels[half];
    const F dy = half ? top + 2 : top;
    const F power = fma(fma(dy, all(e.c), cross_x), dy, power_x);
    const F w = clamp(fma(dy, all(e.wy), w_x), e.w * kFurthest, e.w_high);
    const F before = blended.transmittance;
    const F alpha = keep((power >= log_min_alpha) & (w > blended.triangle_w), min(exp2(power), kMaxAlpha));
    const F left = before - before * alpha;
    const I goes_on = left > stop;
    const F after = keep(goes_on, left);
    const F weight = kFill ? before - after : keep(goes_on, before * alpha);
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
STAGE void paint_strokes(const Stroke* strokes, const Stroke* end, const Ellipse* ellipses, const Settings& settings,
                         Canvas& canvas) {
  const float log_min_alpha = log2(all(settings.min_alpha))[0];
  const float stop = settings.stop;
  const int columns = canvas.grid.columns;
  Blended* const blended_pixels = canvas.blended_pixels.data();
  I* const owners = canvas.splats.data();
  uint32_t closed[kStrokeBatch + 64], *last = closed;
  for (const Stroke* s = strokes; s < end; ++s) {
    const int column = s->block & 0xFFFF;
    const int row = s->block >> 16;
    const int i = 2 * (row * columns + column);
    *last = s->block;
    last += !paint<kFill, kOwners>(ellipses[s->ellipse], Grid::x(column), Grid::y(row), log_min_alpha, stop,
                                   blended_pixels + i, kOwners ? owners + i : nullptr);
  }
  for (const uint32_t* block = closed; block < last; ++block) canvas.open.set(*block & 0xFFFF, *block >> 16, false);
}

// Strokes are listed in batches and then painted, so that no branch waits for a pixel's value.
STAGE inline void blend(const Buffer<Ellipse>& ellipses, const Buffer<Key>& order, const Settings& settings,
                        Canvas& canvas) {
  const auto paint_batch = canvas.splats.empty()
                               ? (settings.fill ? paint_strokes<true, false> : paint_strokes<false, false>)
                               : (settings.fill ? paint_strokes<true, true> : paint_strokes<false, true>);
  const Ellipse* const shapes = ellipses.room.data();
  Stroke strokes[kStrokeBatch + 64], *end = strokes;
  for (size_t n = 0; n < order.size; ++n) {
    const uint32_t index = order[n].index;
    __builtin_prefetch(&shapes[order[std::min(n + 8, order.size - 1)].index]);
    canvas.open.each_tile(Grid::rect(shapes[index].across, shapes[index].down), [&](uint64_t mask, int left, int top) {
      end = list_strokes(end, index, mask, left, top);
      if (end >= strokes + kStrokeBatch) paint_batch(strokes, std::exchange(end, +strokes), shapes, settings, canvas);
    });
  }
  paint_batch(strokes, end, shapes, settings, canvas);
}

}  // namespace mjxsim
