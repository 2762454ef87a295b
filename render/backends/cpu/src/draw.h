// One world from one camera: the twin of render/backends/xla/__init__.py.
#pragma once

#include "composite.h"
#include "splats.h"

namespace mjxsim {

// Holds the memory that one thread reuses from picture to picture.
class Painter {
 public:
  // `backdrop` is null, or what backdrop() gives for this view's camera and sites. The result is the same either way.
  STAGE void draw(const Scene& scene, const View& view, const Settings& settings, const Canvas* backdrop,
                  const Layer& out) {
    const Grid grid(settings.width, settings.height);
    if (view.behind) {
      read_limits(view.behind, grid);
      rasterize<Pass::kPeel>(scene.meshes, view.parts, *view.camera, grid, settings.mesh_error, behind_.data(),
                             surface_);
    } else {
      rasterize<Pass::kPicture>(scene.meshes, view.parts, *view.camera, grid, settings.mesh_error, nullptr, surface_);
    }
    clear(canvas_, grid, out.owner, [&](int i) {
      const WideInts wanted =
          (view.behind ? behind_[i] > 0 : wide(-1)) & (backdrop ? surface_.depths[i] > 0 : wide(-1));
      return std::pair(wanted, surface_.depths[i]);
    });
    splats_.run(scene.cloud, view, settings, canvas_);
    if (backdrop) paste(*backdrop);
    if (out.rgb || out.color) {
      cast_shadows(scene.meshes, view, settings, shadows_);
      shader_.prepare(scene, view, shadows_);
    }
    composite(scene, view, surface_, canvas_, shader_, shadows_, out);
  }

  // The splats alone, for worlds that share a camera and a scan. Only pixels with a triangle then need more work.
  void backdrop(const Scene& scene, const View& view, const Settings& settings, bool owners, Canvas& canvas) {
    clear(canvas, Grid(settings.width, settings.height), owners, [](int) { return std::pair(wide(-1), Wide{}); });
    splats_.run(scene.cloud, view, settings, canvas);
  }

 private:
  // start(i) gives which pixels of a vector take splats, and the inverse depth that hides them.
  template <typename Start>
  static void clear(Canvas& canvas, const Grid& grid, bool owners, Start start) {
    canvas.grid = grid;
    canvas.blended_pixels.resize(grid.wides());
    canvas.splats.resize(owners ? grid.wides() : 0);
    Blended<Wide>* const blended_pixels = canvas.blended_pixels.data();
    grid.each<Wide>([&](int i, Wide x, Wide y) {
      const auto [wanted, triangle_w] = start(i);
      Blended<Wide>& blended = blended_pixels[i];
      blended.transmittance = keep(wanted & grid.inside(x, y), wide(1.f));
      blended.triangle_w = triangle_w;
      blended.color.x = blended.color.y = blended.color.z = blended.w = Wide{};
    });
  }

  void paste(const Canvas& backdrop) {
    for (size_t i = 0; i < canvas_.blended_pixels.size(); ++i) {
      Blended<Wide>& own = canvas_.blended_pixels[i];
      const Blended<Wide>& shared = backdrop.blended_pixels[i];
      const WideInts drawn = own.triangle_w > 0;
      own = {select(drawn, own.transmittance, shared.transmittance), select(drawn, own.color, shared.color),
             select(drawn, own.w, shared.w), own.triangle_w};
      if (!canvas_.splats.empty()) canvas_.splats[i] = select(drawn, canvas_.splats[i], backdrop.splats[i]);
    }
  }

  void read_limits(const float* image, const Grid& grid) {
    behind_.resize(grid.wides());
    grid.each<F>([&](int i, F x, F y) {
      const I inside = grid.inside(x, y);
      as_vectors(behind_.data())[i] = keep(inside, gather(image, inside & (to_int(y) * grid.width + to_int(x))));
    });
  }

  std::vector<Wide> behind_;
  Surface surface_;
  Canvas canvas_;
  SplatPass splats_;
  std::vector<Shadow> shadows_;
  Shader shader_;
};

}  // namespace mjxsim
