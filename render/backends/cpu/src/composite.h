// Stage: shadowed splats over shaded triangles, written out row by row.
#pragma once

#include "splats/blend.h"
#include "meshes/shade.h"
#include "sky.h"

namespace mjxsim {

// Whether a scanned table keeps the light off these points, which are in the camera's frame.
INLINE I is_sheltered(const Light& light, const Camera& camera, const Vecs& point) {
  const Vecs p = Affine{camera.rotation.transposed(), camera.position}(point);
  I within = all(-1);
  for (const auto& plane : light.shelter) within &= dot(Vec{plane[0], plane[1], plane[2]}, p) + plane[3] > 0;
  return within;
}

// How much of their colour the splats keep, for a surface at inverse depth `w`.
INLINE Vecs light_on_splats(F w, const View& view, const std::vector<Shadow>& shadows, F x, F y) {
  Vecs light = all(Vec{1, 1, 1});
  const I solid = w > 0;
  for (size_t l = 0; l < shadows.size() && any(solid); ++l) {
    const Vec& share = view.lights[l].share;
    if (share.x + share.y + share.z <= 0) continue;
    const Vecs point = ray(*view.camera, x, y) * (1 / w);
    const F darkness = keep(solid, 1 - shadows[l].lit(point, Vecs{}));
    if (any(darkness > 0)) light = light - share * keep(~is_sheltered(view.lights[l], *view.camera, point), darkness);
  }
  return light;
}

STAGE inline void composite(const Scene& scene, const View& view, const Surface& surface, const Canvas& canvas,
                            const Shader& shader, const std::vector<Shadow>& shadows, const Layer& out) {
  const Grid grid = canvas.grid;
  grid.each<F>([&](int i, F x, F y) {
    const Blended<F> blended = canvas.vector(i);
    const F w = surface.w(i);
    const Edge<F> edge = canvas.edge(i);
    const F surface_w = blended.surface();
    // Where the pixel's centre has a triangle, only the splats in front of that count.
    const F splat_w = keep((surface_w > 0) & ((w == 0) | (edge.triangle_transmittance <= kSurface)), max(surface_w, w));
    const int left = x[0];
    const int top = y[0];
    const int across = std::min(kBlock, grid.width - left);
    const int down = std::min(2, grid.height - top);
    auto each_pixel = [&](auto write) {
      for (int row = 0; row < down; ++row)
        for (int column = 0; column < across; ++column)
          write(int64_t(top + row) * grid.width + left + column, kBlock * row + column);
    };
    auto part = [&](int lane) { return w[lane] > 0 ? surface.drawn[surface.triangle(i)[lane] / kCluster].part : -1; };

    if (out.rgb || out.color) {
      Vecs color = blended.color * light_on_splats(surface_w, view, shadows, x, y);
      Vecs triangles = shader[i].color;
      if (view.sky->texture >= 0) {
        auto with_sky = [&](const Vecs& own, F own_w) {
          return add_sky(scene.textures, *view.sky, *view.camera, own, own_w, x, y);
        };
        const F covered = 1 - edge.open;
        if (any(covered * edge.triangle_transmittance > 0))
          triangles = with_sky(triangles * (1 / max(covered, 1e-6f)), blended.triangle_w) * covered;
        if (any(edge.open * blended.transmittance > 0))
          color = color + with_sky(Vecs{}, F{}) * (edge.open * blended.transmittance);
      }
      color = saturate(color + triangles * edge.triangle_transmittance);
      if (out.color)
        each_pixel([&](int64_t p, int lane) {
          reinterpret_cast<Vec*>(out.color)[p] = {color.x[lane], color.y[lane], color.z[lane]};
        });
      if (out.rgb) {
        auto byte = [](F value) { return to_int(value * 255 + 0.5f); };
        const I words = byte(color.x) | byte(color.y) << 8 | byte(color.z) << 16;
        const I rows = drop_fourth_bytes(words);
        for (int row = 0; row < down; ++row) {
          uint8_t* const to = out.rgb + 3 * (int64_t(top + row) * grid.width + left);
          const char* const from = reinterpret_cast<const char*>(&rows) + 16 * row;
          across == kBlock ? std::memcpy(to, from, 3 * kBlock) : std::memcpy(to, from, 3 * across);
        }
      }
    }
    if (out.depth) {
      const F nearest = select(splat_w > 0, splat_w, w);
      const F depth = keep(nearest > 0, 1 / nearest);
      each_pixel([&](int64_t p, int lane) { out.depth[p] = depth[lane]; });
    }
    if (out.owner)
      each_pixel([&](int64_t p, int lane) {
        out.owner[p] =
            splat_w[lane] > 0
                ? view.parts.size +
                      scene.cloud.owners[as_vectors(canvas.splats.data())[i][lane] / (kCluster * kCluster)].site
                : part(lane);
      });
    if (out.surface)
      each_pixel([&](int64_t p, int lane) {
        out.surface[2 * p] = w[lane];
        out.surface[2 * p + 1] = w[lane] > 0 ? shader[i].alpha[lane] : 1;
      });
  });
}

}  // namespace mjxsim
