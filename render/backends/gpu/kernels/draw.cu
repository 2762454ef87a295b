// The kernels of one picture, in the order of launch: choose_meshlets, rasterize, shade, choose_clusters, project,
// mark_spans (with lod=False only), draw_tile.
#include "blend.cuh"
#include "project.cuh"
#include "rasterize.cuh"
#include "shade.cuh"

// Blocks that share a multiprocessor. Four leave 64 registers a thread. Cards with 100 KB of shared memory or less
// have room for two at most, so their threads may have twice the registers.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 870 || (__CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200)
constexpr int kTileBlocks = 4;
#else
constexpr int kTileBlocks = 2;
#endif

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
  const Shaded* const shaded = call.shaded.of(world) + pixel;
  const float start = inside && (call.behind.rows == 0 || call.behind.of(world)[pixel] > 0);

  Blended blended{start, {0, 0, 0}, 0, shaded->w, 0, shaded->open, start};
  if (*call.wanted.of(world) > 0) blend(call, world, tile_x, tile_y, x, y, blended);
  if (!inside) return;
  if (call.settings.fill) blended.fade_to_opaque(call.settings.stop);

  const float surface_w = blended.surface();
  // Where the pixel's centre has a triangle, only the splats in front of that count.
  const float w = shaded->centre_w;
  const bool is_solid = surface_w > 0 && (w == 0 || blended.triangle_transmittance <= kSurface);
  const float nearest = is_solid ? fmaxf(surface_w, w) : w;
  if (call.depth.rows) call.depth.of(world)[pixel] = nearest > 0 ? 1 / nearest : 0;
  if (call.owner.rows) call.owner.of(world)[pixel] = is_solid ? call.parts.rows + blended.site : shaded->centre_part;
  if (call.surface.rows) {
    call.surface.of(world)[2 * pixel] = w;
    call.surface.of(world)[2 * pixel + 1] = shaded->alpha;
  }
  if (call.rgb.rows || call.color.rows) {
    const Camera& camera = *call.camera.of(world);
    const Sky& sky = *call.sky.of(world);
    // In this order, few values are held through a shadow's look-up.
    const float to_sky = blended.open * blended.transmittance;
    Vec color = shaded->color * blended.triangle_transmittance;
    if (to_sky > 0 && sky.texture >= 0) color = color + add_sky(call, sky, camera, {0, 0, 0}, 0, x, y) * to_sky;
    Vec light{1, 1, 1};
    for (int l = 0; l < call.shadows.rows && surface_w > 0; ++l) {
      const Vec& share = call.lights.of(world)[l].share;
      if (!(share.x + share.y + share.z > 0)) continue;
      const Vec point = camera.ray(x, y) * (1 / surface_w);
      if (is_sheltered(call.lights.of(world)[l], point + camera.position)) continue;
      const float reaching = lit(call, world, l, point, {0, 0, 0});
      load_again();
      light = light - share * (1 - reaching);
    }
    color = blended.color * light + color;
    color = saturated(color);
    if (call.color.rows) ((Vec*)call.color.of(world))[pixel] = color;
    if (call.rgb.rows) {
      unsigned char* const bytes = call.rgb.of(world) + 3 * pixel;
      bytes[0] = color.x * 255 + 0.5f;
      bytes[1] = color.y * 255 + 0.5f;
      bytes[2] = color.z * 255 + 0.5f;
    }
  }
}
