// One world from one camera: the twin of render/backends/xla/__init__.py.
#pragma once

#include "composite.h"
#include "splats/slabs.h"

namespace mjxsim {

// Holds the memory that one thread reuses from picture to picture.
class Painter {
 public:
  // `backdrop` is null, or what backdrop() gives for this view's camera and sites. The result is the same either way.
  STAGE void draw(const Scene& scene, const View& view, const Settings& settings, const Canvas* backdrop,
                  const Layer& out) {
    const Grid grid(settings.width, settings.height);
    const Samples samples(settings);
    if (view.behind) {
      read_limits(view.behind, grid);
      rasterize<Pass::kPeel>(scene.meshes, view.parts, *view.camera, grid, settings.mesh_error, samples, behind_.data(),
                             surface_);
    } else {
      rasterize<Pass::kPicture>(scene.meshes, view.parts, *view.camera, grid, settings.mesh_error, samples, nullptr,
                                surface_);
    }
    const Detail least = surface_.drawn.empty() ? Detail::kColor : Detail::kDepth;
    canvas_.clear(settings, std::max(detail(view, out), least), [&](int i) {
      const Covered covered(surface_, i);
      const WideInts wanted = (view.behind ? behind_[i] > 0 : wide(-1)) & (backdrop ? covered.w > 0 : wide(-1));
      return Canvas::Start{wanted, covered.w, covered.open};
    });
    splats_.run(scene.cloud, view, settings, canvas_);
    if (backdrop) paste(*backdrop);
    if (out.rgb || out.color) {
      cast_shadows(scene.meshes, view, settings, shadows_);
      shader_.run(scene, view, surface_, shadows_, [&](int i) {
        return (canvas_.vector(i).triangle_w > 0) & (canvas_.edge(i).triangle_transmittance > 0);
      });
    }
    composite(scene, view, surface_, canvas_, shader_, shadows_, out);
  }

  // The splats alone, for worlds that share a camera and a scan. Only pixels with a triangle then need more work.
  void backdrop(const Scene& scene, const View& view, const Settings& settings, const Layer& out, Canvas& canvas) {
    canvas.clear(settings, detail(view, out));
    splats_.run(scene.cloud, view, settings, canvas);
  }

 private:
  // What the outputs and the shadows need of the splats.
  static Detail detail(const View& view, const Layer& out) {
    return out.owner ? Detail::kOwner : out.depth || view.shadows.size > 0 ? Detail::kDepth : Detail::kColor;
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
    grid.each<F>([&](int i, F x, F y) { as_vectors(behind_.data())[i] = grid.read(image, x, y); });
  }

  std::vector<Wide> behind_;
  Surface surface_;
  Canvas canvas_;
  SplatPass splats_;
  std::vector<Shadow> shadows_;
  Shader shader_;
};

}  // namespace mjxsim
