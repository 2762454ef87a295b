// Trilinear look-ups in 2D and cube textures, as OpenGL does them.
#pragma once

#include "types.h"

namespace mjxsim {

// A place on a texture, with its change one pixel to the right and one pixel down.
struct Footprint {
  F s, t, ds[2], dt[2];
  I face;
};

INLINE Footprint flat_footprint(const Vecs& at, const Vecs (&next)[2]) {
  return {at.x, at.y, {next[0].x - at.x, next[1].x - at.x}, {next[0].y - at.y, next[1].y - at.y}, I{}};
}

INLINE Footprint cube_footprint(const Vecs& at, const Vecs (&next)[2]) {
  const I on_x = (abs(at.x) >= abs(at.y)) & (abs(at.x) >= abs(at.z));
  const I on_y = ~on_x & (abs(at.y) >= abs(at.z));
  auto pick = [&](F x, F y, F z) { return select(on_x, x, select(on_y, y, z)); };
  const I negative = pick(at.x, at.y, at.z) < 0;
  const F sign = select(negative, all(-1.f), all(1.f));
  auto on_face = [&](const Vecs& v) {
    const F half = 0.5f / max(pick(v.x, v.y, v.z) * sign, 1e-20f);
    return Vecs{pick(-sign * v.z, v.x, sign * v.x) * half + 0.5f, pick(-v.y, sign * v.z, -v.y) * half + 0.5f, F{}};
  };
  Footprint out = flat_footprint(on_face(at), {on_face(next[0]), on_face(next[1])});
  out.face = select(on_x, all(0), select(on_y, all(2), all(4))) - negative;
  return out;
}

// The bit of a texel at which three channels start. Alpha comes as the first of three.
enum class Channels { kColor = 0, kAlpha = 24 };

INLINE Vecs bilinear(const int32_t* texels, const Mips& mips, I level, const Footprint& at, bool repeat,
                     Channels channels) {
  auto field = [&](int32_t Mip::*member) { return each_lane<I>([&](int i) { return mips.level[level[i]].*member; }); };
  const I width = field(&Mip::width);
  const I first = field(&Mip::first) + at.face * field(&Mip::face_stride);
  struct Axis {
    I low, high;
    F weight;
  };
  auto axis = [repeat](F u, I count) {
    const F size = to_float(count);
    const F x = clamp(repeat ? u - floor(u) : u, 0, 1) * size - 0.5f;
    const F low = floor(x);
    return Axis{to_int(select(low < 0, repeat ? size - 1 : F{}, low)),
                to_int(select(low + 1 >= size, repeat ? F{} : size - 1, low + 1)), x - low};
  };
  const Axis x = axis(at.s, width);
  const Axis y = axis(at.t, field(&Mip::height));
  auto texel = [&](I column, I row) {
    const I index = first + row * width + column,
            word = each_lane<I>([&](int i) { return texels[index[i]]; }) >> int(channels);
    return Vecs{to_float(word & 255), to_float(word >> 8 & 255), to_float(word >> 16 & 255)};
  };
  auto mix = [](const Vecs& a, const Vecs& b, F weight) { return a + (b - a) * weight; };
  return mix(mix(texel(x.low, y.low), texel(x.high, y.low), x.weight),
             mix(texel(x.low, y.high), texel(x.high, y.high), x.weight), y.weight);
}

// The colour, in 0..1, at coordinates `at`, given those of the pixels to the right and below.
inline Vecs sample(const Textures& textures, float texture, bool cube, const Vecs& at, const Vecs (&next)[2],
                   Channels channels = Channels::kColor) {
  if (!(texture >= 0 && texture < textures.mips.size)) return all(Vec{1, 1, 1});
  const Mips& mips = textures.mips[int(texture)];
  const Footprint f = cube ? cube_footprint(at, next) : flat_footprint(at, next);
  auto stride = [&](int i) {
    const F s = f.ds[i] * float(mips.level[0].width);
    const F t = f.dt[i] * float(mips.level[0].height);
    return s * s + t * t;
  };
  const F level = clamp(0.5f * log2(max(max(stride(0), stride(1)), 1.f)), 0, kMipLevels - 2);
  const F fine = floor(level);
  Vecs color = bilinear(textures.texels, mips, to_int(fine), f, !cube, channels);
  if (any(level > fine))
    color = color + (bilinear(textures.texels, mips, to_int(fine) + 1, f, !cube, channels) - color) * (level - fine);
  return color * (1 / 255.f);
}

}  // namespace mjxsim
