// The kernels of one picture, in the order of launch: choose_meshlets, rasterize, choose_clusters, project, mark_spans
// (with lod=False only), draw_tile.
#include "blend.cuh"
#include "project.cuh"
#include "rasterize.cuh"
#include "shade.cuh"

// Blocks that share a multiprocessor. Four leave 64 registers a thread, so shading spills; yet three and five are
// slower.
constexpr int kTileBlocks = 4;

// Grid: (tiles, worlds). A thread holds one pixel from the first splat to the finished colour.
extern "C" __global__ void __launch_bounds__(kTileThreads, kTileBlocks) draw_tile(const __grid_constant__ Call call) {
  const int world = blockIdx.y;
  const int width = call.settings.width;
  const int across = (width + kTile - 1) / kTile;
  const int tile_x = blockIdx.x % across;
  const int tile_y = blockIdx.x / across;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int column = tile_x * kTile + warp % 2 * 8 + lane % 8;
  const int row = tile_y * kTile + warp / 2 * 4 + lane / 8;
  const bool inside = column < width && row < call.settings.height;
  const int pixel = inside ? row * width + column : 0;
  const float x = column + 0.5f;
  const float y = row + 0.5f;
  const float w = call.hits.of(world)[pixel].w();
  const bool takes_splats = inside && (call.behind.rows == 0 || call.behind.of(world)[pixel] > 0);

  Blended blended{takes_splats ? 1.f : 0.f, {0, 0, 0}, 0, w, 0};
  if (*call.wanted.of(world) > 0) blend(call, world, tile_x, tile_y, x, y, blended);
  if (!inside) return;
  if (call.settings.fill) blended.fade_to_opaque(call.settings.stop);

  const int triangle = call.hits.of(world)[pixel].triangle();
  const float splat_w = blended.surface();
  if (call.rgb.rows || call.color.rows) {
    const Camera& camera = *call.camera.of(world);
    const Sky& sky = *call.sky.of(world);
    Vec beyond{0, 0, 0}, light{1, 1, 1};
    if (blended.transmittance > 0 && triangle >= 0) beyond = shade(call, world, triangle, w, x, y);
    if (blended.transmittance > 0 && sky.texture >= 0) beyond = add_sky(call, sky, camera, beyond, w, x, y);
    for (int l = 0; l < call.shadows.rows && splat_w > 0; ++l) {
      const Vec share = call.lights.of(world)[l].share;
      const Vec point = camera.ray(x, y) * (1 / splat_w);
      if (share.x + share.y + share.z > 0)
        light = light - share * (1 - lit(call, world, l, point, {0, 0, 0}, 1 / (splat_w * camera.focal())));
    }
    const Vec color = saturated(blended.color * light + beyond * blended.transmittance);
    if (call.color.rows) ((Vec*)call.color.of(world))[pixel] = color;
    if (call.rgb.rows) {
      unsigned char* const bytes = call.rgb.of(world) + 3 * pixel;
      bytes[0] = color.x * 255 + 0.5f;
      bytes[1] = color.y * 255 + 0.5f;
      bytes[2] = color.z * 255 + 0.5f;
    }
  }
  const int part = triangle >= 0 ? call.slots[triangle / kCluster].part : -1;
  if (call.depth.rows) call.depth.of(world)[pixel] = splat_w > 0 ? 1 / splat_w : w > 0 ? 1 / w : 0;
  if (call.owner.rows) call.owner.of(world)[pixel] = splat_w > 0 ? call.parts.rows + blended.site : part;
  if (call.surface.rows) {
    call.surface.of(world)[2 * pixel] = w;
    call.surface.of(world)[2 * pixel + 1] = part >= 0 ? call.parts.of(world)[part].alpha : 1;
  }
}
