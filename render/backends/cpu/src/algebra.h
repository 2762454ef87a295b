// Three-vectors of floats or of lanes, and 3x3 matrices.
#pragma once

#include <cmath>

#include "simd.h"

namespace mjxsim {

template <typename T>
struct Vec3 {
  T x, y, z;
};
using Vec = Vec3<float>;
using Vecs = Vec3<F>;
using WideVecs = Vec3<Wide>;

template <typename A, typename B>
INLINE auto operator+(const Vec3<A>& a, const Vec3<B>& b) {
  return Vec3<decltype(a.x + b.x)>{a.x + b.x, a.y + b.y, a.z + b.z};
}
template <typename A, typename B>
INLINE auto operator-(const Vec3<A>& a, const Vec3<B>& b) {
  return Vec3<decltype(a.x - b.x)>{a.x - b.x, a.y - b.y, a.z - b.z};
}
template <typename A, typename B>
INLINE auto operator*(const Vec3<A>& a, const Vec3<B>& b) {
  return Vec3<decltype(a.x * b.x)>{a.x * b.x, a.y * b.y, a.z * b.z};
}
template <typename A, typename B>
INLINE auto operator*(const Vec3<A>& a, B b) {
  return Vec3<decltype(a.x * b)>{a.x * b, a.y * b, a.z * b};
}
template <typename A, typename B>
INLINE auto dot(const Vec3<A>& a, const Vec3<B>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

// Its rounding is spelled out, so that negating `b` negates the result exactly wherever it is inlined.
INLINE Vecs cross(const Vecs& a, const Vecs& b) {
  return {fma(a.y, b.z, -(a.z * b.y)), fma(a.z, b.x, -(a.x * b.z)), fma(a.x, b.y, -(a.y * b.x))};
}

INLINE Vecs all(const Vec& v) { return {all(v.x), all(v.y), all(v.z)}; }
INLINE Vecs normalize(const Vecs& v) { return v * (1 / sqrt(max(dot(v, v), 1e-24f))); }
INLINE Vecs saturate(const Vecs& v) { return {clamp(v.x, 0, 1), clamp(v.y, 0, 1), clamp(v.z, 0, 1)}; }
template <typename Mask, typename V>
INLINE Vec3<V> select(Mask mask, const Vec3<V>& a, const Vec3<V>& b) {
  return {select(mask, a.x, b.x), select(mask, a.y, b.y), select(mask, a.z, b.z)};
}
INLINE Vecs load3(const float* p, int stride) { return {load(p), load(p + stride), load(p + 2 * stride)}; }
INLINE Vecs gather3(const float* base, I index, int stride) {
  return {gather(base, index), gather(base + stride, index), gather(base + 2 * stride, index)};
}
INLINE Vec abs(const Vec& v) { return {std::fabs(v.x), std::fabs(v.y), std::fabs(v.z)}; }

struct Mat {
  Vec x, y, z;  // rows

  template <typename T>
  INLINE Vec3<T> operator()(const Vec3<T>& v) const {
    return {dot(x, v), dot(y, v), dot(z, v)};
  }
  Mat transposed() const { return {{x.x, y.x, z.x}, {x.y, y.y, z.y}, {x.z, y.z, z.z}}; }
  Mat times(const Mat& right) const {
    const Mat t = right.transposed();
    return {t(x), t(y), t(z)};
  }
  Mat scaled(const Vec& columns) const { return {x * columns, y * columns, z * columns}; }
};

struct Affine {
  Mat linear;
  Vec shift;

  template <typename T>
  INLINE Vec3<T> operator()(const Vec3<T>& v) const {
    return linear(v) + shift;
  }
};

}  // namespace mjxsim
