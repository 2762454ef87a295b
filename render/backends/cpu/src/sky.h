// Stage: MuJoCo's skybox and haze, over whatever lies beyond them.
#pragma once

#include "grid.h"
#include "texture.h"

namespace mjxsim {

// `color` with the sky added, for triangles at inverse depth `w`.
inline Vecs add_sky(const Textures& textures, const Sky& sky, const Camera& camera, Vecs color, F w, F x, F y) {
  const Mat to_world = camera.rotation.transposed();
  const Vecs d = to_world(ray(camera, x, y));
  const I open = w * sky.radius <= max(sqrt(d.x * d.x + d.y * d.y), abs(d.z));
  if (any(open)) {
    auto turned = [](const Vecs& v) { return Vecs{v.x, v.z, -v.y}; };
    const Vecs next[2] = {turned(to_world(ray(camera, x + 1, y))), turned(to_world(ray(camera, x, y + 1)))};
    color = select(open, sample(textures, sky.texture, true, turned(d), next), color);
  }
  // The haze is a cone from the ground up to the horizon. `below` runs from 0 at its top to 1 at its foot.
  const F fall = -dot(d, sky.up);
  const F level = sqrt(max(dot(d, d) - fall * fall, 1e-12f));
  const F below = fall * sky.radius / max(sky.elevation * level + fall * (sky.radius * sky.haze_depth), 1e-12f);
  const I hazy = (below > 0) & (below < 1) & (w * sky.radius * (1 - sky.haze_depth * below) < level);
  const F alpha = min((1 - below) / std::max(sky.haze_peak, 1e-6f), below / (1 - sky.haze_peak));
  return sky.elevation > 0 ? color + (sky.haze_color - color) * keep(hazy, alpha) : color;
}

}  // namespace mjxsim
