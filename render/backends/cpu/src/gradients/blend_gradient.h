// The gradient of blending: a picture's strokes are painted again, front to back, and each learns its share of the
// loss.
#pragma once

#include "../splats/blend.h"

namespace mjxsim {

// The derivatives of a loss by one vector of blended pixels, and the state of those pixels as the strokes go by.
struct PixelGradients {
  WideVecs by_color;
  Wide by_w;
  Wide transmittance, triangle_w;
  Wide rest;  // the finished colour and transmittance times their derivatives, less the part that is painted so far
};

// The derivatives of the loss by one ellipse.
struct EllipseGradient {
  // By the natural logarithm of its alpha at each pixel, summed with the weights 1, dx, dy, dx^2, dx dy and dy^2.
  float by_log_alpha, x, y, xx, xy, yy;
  float by_w;
  float painted;  // no derivative: the pixels' worth of colour that it gave
  Vec by_color;
  float misfit;  // nor this: the same, with each pixel times the mean square of its `by_color`
};

class GradientSums {
 public:
  template <bool kFill>
  INLINE void add(const Marks& f, const Vec& color, float stop, PixelGradients& pixels) {
    const WideInts shows = f.inside & (f.w > pixels.triangle_w);
    const Wide before = pixels.transmittance;
    const Absorbed<kFill> absorbed(before, shows, f.alpha, stop);
    const Wide shade = dot(pixels.by_color, color);
    pixels.transmittance = absorbed.after;
    pixels.rest -= absorbed.weight * shade;
    // More alpha shows more of this splat, and hides as much more of all that is behind it.
    const Wide by_alpha = before * shade - pixels.rest / (1 - f.alpha);
    const Wide by_log_alpha = keep(shows & (absorbed.after > stop) & (f.alpha < kMaxAlpha), by_alpha * f.alpha);
    const Wide by_x = by_log_alpha * f.dx;
    const Wide by_y = by_log_alpha * f.dy;
    const Wide terms[] = {by_log_alpha,
                          by_x,
                          by_y,
                          by_x * f.dx,
                          by_x * f.dy,
                          by_y * f.dy,
                          pixels.by_w * depth_weight(before, absorbed.after),
                          absorbed.weight};
    for (int i = 0; i < kLanes; ++i) sums_[i] += terms[i];
    const WideVecs by_color = pixels.by_color * absorbed.weight;
    by_color_ = by_color_ + by_color;
    misfit_ += dot(by_color, pixels.by_color);
  }

  INLINE void write(EllipseGradient& out) const {
    F rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = fold(sums_[i]);
    transpose(rows);
    store(&out.by_log_alpha, ((rows[0] + rows[1]) + (rows[2] + rows[3])) + ((rows[4] + rows[5]) + (rows[6] + rows[7])));
    out.by_color = {sum(fold(by_color_.x)), sum(fold(by_color_.y)), sum(fold(by_color_.z))};
    out.misfit = sum(fold(misfit_)) / 3;
  }

 private:
  Wide sums_[kLanes] = {};  // the first eight fields of EllipseGradient
  WideVecs by_color_{};
  Wide misfit_{};
};

// Writes a row of `out` for each ellipse of `projected`.
template <bool kFill>
STAGE void blend_gradient(const Projected& projected, const StrokeLog& log, const Grid grid, const Settings settings,
                          PixelGradients* pixels, EllipseGradient* out) {
  std::fill_n(out, projected.ellipses.size, EllipseGradient{});
  const size_t strokes = log.ellipses.size();
  for (size_t s = 0; s < strokes;) {
    const int index = log.ellipses[s];
    __builtin_prefetch(&projected.ellipses[log.ellipses[std::min(s + 24, strokes - 1)]]);
    const Ellipse& e = projected.ellipses[index];
    const Cap* const cap = settings.caps_near && is_near(e.w, e.w_high) ? &projected.caps[index] : nullptr;
    GradientSums sums;
    for (; s < strokes && log.ellipses[s] == index; ++s) {
      const int column = log.blocks[s] & 0xFFFF;
      const int row = log.blocks[s] >> 16;
      for (int half = 0; half < kWidesInBlock; ++half) {
        const Wide x = Grid::x<Wide>(column);
        const Wide y = Grid::y<Wide>(row) + 2.f * half;
        PixelGradients& own = pixels[grid.first_wide(column, row) + half];
        sums.add<kFill>(cap ? Marks::of<true>(e, cap, x, y) : Marks::of<false>(e, cap, x, y), e.color, settings.stop,
                        own);
      }
    }
    sums.write(out[index]);
  }
}

}  // namespace mjxsim
