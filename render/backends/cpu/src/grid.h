// Images are stored in blocks of 4x4 pixels: two vectors, each holding two rows of four. A Wide holds one or both.
#pragma once

#include <vector>

#include "types.h"

namespace mjxsim {

constexpr int kBlock = 4;
constexpr int kWidesInBlock = 2 / kVectorsInWide;

// Inclusive, in blocks.
struct Rect {
  int16_t left, right, top, bottom;
};

struct Grid {
  int width = 0;
  int height = 0;
  int columns = 0;
  int rows = 0;

  Grid() = default;
  Grid(int w, int h) : width(w), height(h), columns((w + kBlock - 1) / kBlock), rows((h + kBlock - 1) / kBlock) {}
  int wides() const { return kWidesInBlock * columns * rows; }
  INLINE int first_wide(int column, int row) const { return kWidesInBlock * (row * columns + column); }

  // Pixel centres of the first vector of a block, from its corner. A second vector is two rows down.
  static constexpr float kAcross[16] = {.5, 1.5, 2.5, 3.5, .5, 1.5, 2.5, 3.5, .5, 1.5, 2.5, 3.5, .5, 1.5, 2.5, 3.5};
  static constexpr float kDown[16] = {.5, .5, .5, .5, 1.5, 1.5, 1.5, 1.5, 2.5, 2.5, 2.5, 2.5, 3.5, 3.5, 3.5, 3.5};
  template <typename V>
  static INLINE V x(int column) {
    return float(kBlock * column) + load<V>(kAcross);
  }
  template <typename V>
  static INLINE V y(int row) {
    return float(kBlock * row) + load<V>(kDown);
  }

  // Calls function(index, x, y) for every vector of the type V.
  template <typename V, typename Function>
  INLINE void each(Function function) const {
    constexpr int kRowsInVector = sizeof(V) / sizeof(float) / kBlock;
    for (int row = 0, i = 0; row < rows; ++row)
      for (int column = 0; column < columns; ++column)
        for (int down = 0; down < kBlock; down += kRowsInVector) function(i++, x<V>(column), y<V>(row) + float(down));
  }
  template <typename V>
  INLINE auto inside(V px, V py) const {
    return (px < float(width)) & (py < float(height));
  }

  // One channel of a plain (channels, H, W) image.
  template <typename T>
  T* plane(T* image, int channel) const {
    return image + int64_t(channel) * width * height;
  }

  // The vector at the pixels (px, py) of a plain (H, W) image. What lies outside is 0, and is not written.
  INLINE F read(const float* image, F px, F py) const {
    F value{};
    each_row(px, py, [&](int64_t pixel, int lane, size_t bytes) {
      std::memcpy(reinterpret_cast<float*>(&value) + lane, image + pixel, bytes);
    });
    return value;
  }
  INLINE void write(float* image, F px, F py, F value) const {
    each_row(px, py, [&](int64_t pixel, int lane, size_t bytes) {
      std::memcpy(image + pixel, reinterpret_cast<const float*>(&value) + lane, bytes);
    });
  }
  template <typename Copy>
  INLINE void each_row(F px, F py, Copy copy) const {
    const int left = px[0];
    const int top = py[0];
    for (int row = 0; row < 2 && top + row < height; ++row) {
      const int64_t pixel = int64_t(top + row) * width + left;
      // Apart, so that the usual copy has a known size.
      if (left + kBlock <= width)
        copy(pixel, kBlock * row, kBlock * sizeof(float));
      else
        copy(pixel, kBlock * row, (width - left) * sizeof(float));
    }
  }

  // The blocks with a pixel centre in each lane's box, as the two halves of a Rect.
  struct Cover {
    I any, across, down;
    INLINE Rect operator[](int lane) const { return rect(across[lane], down[lane]); }
  };
  INLINE Cover cover(F left, F right, F top, F bottom) const {
    const F x0 = ceil(left - 0.5f);
    const F x1 = floor(right - 0.5f);
    const F y0 = ceil(top - 0.5f);
    const F y1 = floor(bottom - 0.5f);
    const float last_x = width - 1;
    const float last_y = height - 1;
    auto block = [](F pixel, float last) { return to_int(clamp(pixel, 0, last)) >> 2; };
    return {(x0 <= x1) & (y0 <= y1) & (x1 >= 0) & (y1 >= 0) & (x0 <= last_x) & (y0 <= last_y),
            block(x0, last_x) | block(x1, last_x) << 16, block(y0, last_y) | block(y1, last_y) << 16};
  }
  static INLINE Rect rect(int32_t across, int32_t down) {
    return {int16_t(across & 0xFFFF), int16_t(across >> 16), int16_t(down & 0xFFFF), int16_t(down >> 16)};
  }
};

// Direction through each pixel, with z = 1.
INLINE Vecs ray(const Camera& camera, F x, F y) {
  return {(x - camera.cx) * (1 / camera.fx), (y - camera.cy) * (1 / camera.fy), all(1.f)};
}

}  // namespace mjxsim
