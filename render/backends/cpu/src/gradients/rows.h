// Blending the ellipses that xla's stages have projected and sorted, and the gradient of that. See cpu/gradients.py.
#pragma once

#include "blend_gradient.h"

namespace mjxsim {

class RowBlender {
 public:
  // `start` is (2, H, W): each pixel's transmittance, 0 or 1, and the inverse depth that hides splats in it.
  RowBlender(Span<const EllipseRow> rows, const float* start, const Settings& settings)
      : rows_(rows), settings_(settings), grid_(settings.width, settings.height) {
    canvas_.clear(settings, Detail::kOwner, [&](int i) {
      return Canvas::Start{read_wide(start, 0, i) > 0, read_wide(start, 1, i), Wide{}};
    });
    start_ = canvas_.blended_pixels;
    canvas_.open_blocks();
    Buffer<Key> order;
    for (int i = 0; i < rows.size; ++i)
      if (add(rows[i], i)) *order.end(1) = {0, uint32_t(order.size)}, ++order.size;
    blend(projected_, order, settings, canvas_, &log_);
  }

  // (6, H, W): red, green, blue, transmittance, weighted inverse depth and site. Pixels are not faded to opaque.
  void write(float* image) const {
    grid_.each<F>([&](int i, F x, F y) {
      const Blended<F> b = canvas_.vector(i);
      const I row = as_vectors(canvas_.splats.data())[i];
      const F site = each_lane<F>(
          [&](int lane) { return b.transmittance[lane] <= kSurface && rows_.size > 0 ? rows_[row[lane]].site : 0; });
      const F channels[] = {b.color.x, b.color.y, b.color.z, keep(b.transmittance > canvas_.ended, b.transmittance),
                            b.w,       site};
      for (int c = 0; c < 6; ++c) grid_.write(grid_.plane(image, c), x, y, channels[c]);
    });
  }

  // From the derivatives of a loss by the colour and the transmittance of that image, those by each row.
  void write_gradients(const float* by_image, EllipseRow* by_rows) const {
    std::vector<PixelGradients> pixels(grid_.wides());
    for (int i = 0; i < grid_.wides(); ++i) {
      const Blended<Wide>& end = canvas_.blended_pixels[i];
      const WideVecs by_color{read_wide(by_image, 0, i), read_wide(by_image, 1, i), read_wide(by_image, 2, i)};
      const Wide shade = dot(by_color, end.color);
      // Where a pixel was filled, more alpha also takes from its last splat, whose colour is taken to be the pixel's.
      const Wide rest = select(end.transmittance > canvas_.ended, shade + read_wide(by_image, 3, i) * end.transmittance,
                               shade / (1 - canvas_.ended));
      pixels[i] = {by_color, Wide{}, start_[i].transmittance, start_[i].triangle_w, rest};
    }
    std::vector<EllipseGradient> gradients(projected_.ellipses.size);
    (settings_.fill ? blend_gradient<true> : blend_gradient<false>)(projected_, log_, grid_, settings_, pixels.data(),
                                                                    gradients.data());

    std::fill_n(by_rows, rows_.size, EllipseRow{});
    for (size_t i = 0; i < gradients.size(); ++i) {
      const EllipseGradient& g = gradients[i];
      const EllipseRow& row = rows_[projected_.splats[i]];
      EllipseRow& by = by_rows[projected_.splats[i]];
      by.x = -(2 * row.a * g.x + row.b * g.y);
      by.y = -(2 * row.c * g.y + row.b * g.x);
      by.a = g.xx;
      by.b = g.xy;
      by.c = g.yy;
      by.opacity = g.by_log_alpha / row.opacity;
      by.red = g.by_color.x;
      by.green = g.by_color.y;
      by.blue = g.by_color.z;
    }
  }

 private:
  static constexpr float kLog2e = 1.44269504f;

  Wide read_wide(const float* image, int channel, int i) const {
    const int block = i / kWidesInBlock;
    F vectors[kVectorsInWide];
    for (int v = 0; v < kVectorsInWide; ++v) {
      const F y = Grid::y<F>(block / grid_.columns) + 2.f * (i % kWidesInBlock + v);
      vectors[v] = grid_.read(grid_.plane(image, channel), Grid::x<F>(block % grid_.columns), y);
    }
    return load<Wide>(reinterpret_cast<const float*>(vectors));
  }

  // Returns whether the row touches a pixel.
  bool add(const EllipseRow& row, int32_t index) {
    if (!(row.opacity > row.cut)) return false;
    const double determinant = std::max(double(row.a) * row.c - 0.25 * row.b * row.b, 1e-30);
    const double reach = std::log(row.opacity / row.cut) / determinant;
    const F rx = all(float(std::sqrt(-reach * row.c)));
    const F ry = all(float(std::sqrt(-reach * row.a)));
    const Grid::Cover cover = grid_.cover(row.x - rx, row.x + rx, row.y - ry, row.y + ry);
    if (!cover.any[0]) return false;
    *projected_.ellipses.end(1) = {row.x,
                                   row.y,
                                   row.a * kLog2e,
                                   row.b * kLog2e,
                                   row.c * kLog2e,
                                   std::log2(row.opacity),
                                   row.w,
                                   row.wx,
                                   row.wy,
                                   row.w_high,
                                   {row.red, row.green, row.blue},
                                   cover.across[0],
                                   cover.down[0],
                                   std::log2(row.cut)};
    *projected_.splats.end(1) = index;
    projected_.caps.push_back(
        {row.true_a * kLog2e, row.true_b * kLog2e, row.true_c * kLog2e, -2 * row.thickness / kLog2e});
    ++projected_.ellipses.size;
    ++projected_.splats.size;
    return true;
  }

  const Span<const EllipseRow> rows_;
  const Settings settings_;
  const Grid grid_;
  Canvas canvas_;
  std::vector<Blended<Wide>> start_;
  Projected projected_;
  StrokeLog log_;
};

}  // namespace mjxsim
