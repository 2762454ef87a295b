// What cpu/fitting.py calls, with no XLA in between: one scan's picture, its gradient, and a step down that.
#pragma once

#include <memory>

#include "descend.h"
#include "../splats/slabs.h"

namespace mjxsim {

// The splats of one scan in the world's frame. Its settings must have `fill`. It remembers its last picture's strokes,
// for their gradient.
class ScanPainter {
 public:
  // Images are (5, H, W): red, green, blue, transmittance and inverse depth.
  void draw(const Cloud& cloud, const Camera& camera, const Settings& settings, bool logs, float* image) {
    static constexpr Site kWorld{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}, {}, 1, {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
    View view{&camera};
    view.sites = {&kWorld, 1};
    settings_ = settings;
    log_.ellipses.clear(), log_.blocks.clear();
    canvas_.clear(settings, Detail::kDepth);
    splats_.run(cloud, view, settings, canvas_, logs ? &log_ : nullptr);
    canvas_.grid.each<F>([&](int i, F x, F y) {
      const Blended<F> b = canvas_.vector(i);
      const F channels[] = {b.color.x, b.color.y, b.color.z, b.transmittance, b.surface()};
      for (int c = 0; c < kChannels; ++c) canvas_.grid.write(canvas_.grid.plane(image, c), x, y, channels[c]);
    });
  }

  int ellipses() const { return splats_.projected().ellipses.size; }

  // Lists those of the last picture's splats that painted anything, given the loss's derivatives by it.
  int gradients(const float* by_image, SplatGradient* out) {
    const Grid& grid = canvas_.grid;
    pixels_.resize(grid.wides());
    grid.each<F>([&](int i, F x, F y) {
      const Blended<F> b = canvas_.vector(i);
      auto by = [&](int c) { return grid.read(grid.plane(by_image, c), x, y); };
      auto set = [&](Wide& field, F value) { as_vectors(&field)[i % kVectorsInWide] = value; };
      PixelGradients& own = pixels_[i / kVectorsInWide];
      set(own.by_color.x, by(0));
      set(own.by_color.y, by(1));
      set(own.by_color.z, by(2));
      set(own.by_w, keep(b.surface() > 0, by(4) / (kDepthFrom - max(b.transmittance, kDepthTo))));
      set(own.transmittance, select(grid.inside(x, y), all(1.f), all(canvas_.ended)));
      set(own.triangle_w, F{});
      set(own.rest, dot(b.color, Vecs{by(0), by(1), by(2)}) + b.transmittance * by(3));
    });
    const Projected& projected = splats_.projected();
    by_ellipse_.resize(projected.ellipses.size);
    blend_gradient<true>(projected, log_, grid, settings_, pixels_.data(), by_ellipse_.data());
    int count = 0;
    for (size_t i = 0; i < by_ellipse_.size(); ++i) {
      out[count] = {projected.splats[i], by_ellipse_[i]};
      count += by_ellipse_[i].painted > 0;
    }
    return count;
  }

 private:
  static constexpr int kChannels = 5;

  Settings settings_;
  Canvas canvas_;
  SplatPass splats_;
  StrokeLog log_;
  std::vector<PixelGradients> pixels_;
  std::vector<EllipseGradient> by_ellipse_;
};

inline ScanPainter& scan_painter() {
  thread_local const auto own = std::make_unique<ScanPainter>();
  return *own;
}

// Gives -1 in place of an exception, which could only be for want of memory.
template <typename Function>
int or_out_of_memory(Function function) try {
  return function();
} catch (const std::exception&) {
  return -1;
}

#pragma GCC visibility push(default)

extern "C" int mjxsim_draw_scan(const Cloud* cloud, const Camera* camera, const Settings* settings, int logs,
                                float* image) {
  return or_out_of_memory([&] { return scan_painter().draw(*cloud, *camera, *settings, logs, image), 0; });
}

extern "C" int mjxsim_scan_ellipses() { return scan_painter().ellipses(); }

extern "C" int mjxsim_scan_gradients(const float* by_image, SplatGradient* out) {
  return or_out_of_memory([&] { return scan_painter().gradients(by_image, out); });
}

extern "C" int mjxsim_descend(const Cloud* cloud, History* history, const Camera* camera, const Settings* settings,
                              const Rates* rates, const SplatGradient* gradients, int count, int part, int parts) {
  Descent(*cloud, history, *camera, *settings, *rates).run(gradients, count, part, parts);
  return 0;
}

#pragma GCC visibility pop

}  // namespace mjxsim
