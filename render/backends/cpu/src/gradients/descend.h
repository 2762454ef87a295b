// One step of fitting: the gradients of ellipses are carried back through the projection, and move their splats.
//
// A splat is seen in few pictures, so each keeps its own sums of squared gradients, as in Adagrad. Steps are measured
// in the splat's own shape, so they are the same however a scan is turned or scaled.
#pragma once

#include "blend_gradient.h"

namespace mjxsim {

struct SplatGradient {
  int32_t splat;  // its place in the cloud
  EllipseGradient ellipse;
};

// cpu/fitting.py explains these two.
struct Rates {
  float mean, shape, opacity, color, harmonics;
};
struct History {
  float mean[kCluster], shape[kCluster], opacity[kCluster], color[kCluster];
  float views[kCluster], alpha[kCluster], painted[kCluster], misfit[kCluster], direction[3][kCluster];
};

// 3x3 matrices, one in each lane.
struct Mats {
  Vecs x, y, z;  // rows

  INLINE Vecs operator()(const Vecs& v) const { return {dot(x, v), dot(y, v), dot(z, v)}; }
  INLINE Mats plus_identity(F d) const { return {{x.x + d, x.y, x.z}, {y.x, y.y + d, y.z}, {z.x, z.y, z.z + d}}; }
};

class Descent {
 public:
  // It writes to the cloud's clusters and SH.
  Descent(const Cloud& cloud, History* history, const Camera& camera, const Settings& settings, const Rates& rates)
      : cloud_(cloud),
        history_(history),
        camera_(camera),
        limits_(camera, Grid(settings.width, settings.height)),
        settings_(settings),
        rates_(rates) {}

  // Moves the splats of every `parts`th cluster, from the cluster `part` on. Originals stay as they are.
  STAGE void run(const SplatGradient* gradients, int count, int part, int parts) const {
    for (int end = 0; end < count;) {
      const int first = end;
      const int vector = gradients[first].splat / kLanes;
      while (end < count && gradients[end].splat / kLanes == vector) ++end;
      const int cluster = vector * kLanes / kCluster;
      if (cluster % parts == part && !cloud_.is_original(cluster))
        step(cluster, vector * kLanes % kCluster, to_lanes(gradients + first, gradients + end));
    }
  }

 private:
  static constexpr float kGeometryDamping = 0.001f;  // squared gradients that count for little
  static constexpr float kColorDamping = 0.003f;
  // px^2 added to a splat's covariance to give the measure of its steps, so that a thin one can still move and turn.
  static constexpr float kMeanSlack = 0.25f;
  static constexpr float kShapeSlack = 0.1f;
  static constexpr float kLeastVariance = 0.002f;  // px^2, which keeps the gradient of an edge-on splat finite
  static constexpr int kFittedCoefficients = 4;  // few views cannot tell the higher SH, which stay as they were merged
  static constexpr float kMostOpacity = 12;
  static constexpr float kLeastBaseColor = -2;  // a little under black

  // Eight of EllipseGradient.
  struct Gradients {
    F by_log_alpha, x, y, xx, xy, yy, by_w, painted;
    Vecs by_color;
    F misfit;
  };

  // Eight splats on the screen.
  struct Screen {
    Vecs du, dv;  // the rows of the projection's Jacobian
    F w, uu, uv, vv;
    F a, b, c;                                // the inverse of (uu, uv, vv)
    F sharp_uu, sharp_vv, sharp_determinant;  // without the filter
    I seen;
  };

  static INLINE Gradients to_lanes(const SplatGradient* begin, const SplatGradient* end) {
    F head[kLanes] = {}, tail[kLanes] = {};
    for (const SplatGradient* own = begin; own < end; ++own) {
      head[own->splat % kLanes] = load(&own->ellipse.by_log_alpha);
      tail[own->splat % kLanes] = load(&own->ellipse.xy);  // the last eight fields
    }
    transpose(head);
    transpose(tail);
    return {head[0], head[1], head[2], head[3], head[4], head[5], head[6], head[7], {tail[4], tail[5], tail[6]},
            tail[7]};
  }

  INLINE Screen project(const Vecs& mean, const Mats& covariance, Owner owner, const Gradients& g) const {
    const Mat& axes = camera_.rotation;
    const Vecs p = axes(mean - camera_.position);
    Screen s;
    s.w = 1 / max(p.z, camera_.near);
    s.du = (axes.x - axes.z * clamp(p.x * s.w, limits_.left, limits_.right)) * (s.w * camera_.fx);
    s.dv = (axes.y - axes.z * clamp(p.y * s.w, limits_.top, limits_.bottom)) * (s.w * camera_.fy);
    s.uu = dot(s.du, covariance(s.du)) + settings_.dilation;
    s.uv = dot(s.du, covariance(s.dv));
    s.vv = dot(s.dv, covariance(s.dv)) + settings_.dilation;
    const F determinant = s.uu * s.vv - s.uv * s.uv;
    // Long needles round badly, and a colour that is far out of range would spread.
    s.seen =
        (g.painted > 0) & (determinant > 1e-4f * s.uu * s.vv) & (abs(g.xx) + abs(g.yy) + abs(g.by_log_alpha) < 1e9f);
    s.a = s.vv / determinant;
    s.b = -s.uv / determinant;
    s.c = s.uu / determinant;
    const float filter = (owner.antialiased ? settings_.dilation : settings_.pixel_filter) - kLeastVariance;
    s.sharp_uu = s.uu - filter;
    s.sharp_vv = s.vv - filter;
    s.sharp_determinant = max(s.sharp_uu * s.sharp_vv - s.uv * s.uv, kLeastVariance * (s.sharp_uu + s.sharp_vv) / 2);
    return s;
  }

  static INLINE void add(float* to, F value, I lanes) { store(to, load(to) + keep(lanes, value)); }
  static INLINE void add3(float* to, const Vecs& value, I lanes) {
    add(to, value.x, lanes);
    add(to + kCluster, value.y, lanes);
    add(to + 2 * kCluster, value.z, lanes);
  }

  // Adds to a sum of squared gradients, and gives what to multiply the gradient by, for a step of at most 1.
  static INLINE F adagrad(float* sum, F square, I lanes, float damping) {
    add(sum, max(square, 0.f), lanes);
    return -1 / sqrt(load(sum) + damping);
  }

  INLINE void step(int cluster, int first, const Gradients& g) const {
    Cluster& splats = const_cast<Cluster&>(cloud_.clusters[cluster]);
    History& history = history_[cluster];
    const Owner owner = cloud_.owners[cluster / kCluster];
    const Vecs mean = load3(&splats.mean[0][first], kCluster);
    auto entry = [&](int i) { return load(&splats.covariance[i][first]); };
    const Mats covariance{
        {entry(0), entry(1), entry(2)}, {entry(1), entry(3), entry(4)}, {entry(2), entry(4), entry(5)}};
    const Screen s = project(mean, covariance, owner, g);
    const F footprint = 1 / (s.w * camera_.focal());
    const F pixel_area = footprint * footprint;

    const Vecs by_mean =
        s.du * (s.a * g.x + s.b * g.y) + s.dv * (s.b * g.x + s.c * g.y) - camera_.rotation.z * (g.by_w * s.w * s.w);
    const Vecs shift = covariance.plus_identity(pixel_area * kMeanSlack)(by_mean);
    const F mean_rate = rates_.mean * adagrad(history.mean + first, dot(shift, by_mean), s.seen, kGeometryDamping);
    add3(&splats.mean[0][first], shift * mean_rate, s.seen);

    // The covariance C becomes S C S^T, which is positive whatever S is.
    const Mats m = stretch(s, g, covariance.plus_identity(pixel_area * kShapeSlack), history.shape + first);
    const Vecs x = covariance(m.x), y = covariance(m.y), z = covariance(m.z);
    const F stretched[] = {dot(m.x, x), dot(m.y, x), dot(m.z, x), dot(m.y, y), dot(m.z, y), dot(m.z, z)};
    for (int i = 0; i < 6; ++i) store(&splats.covariance[i][first], select(s.seen, stretched[i], entry(i)));

    const F opacity = load(splats.opacity + first);
    const F opacity_rate =
        rates_.opacity * adagrad(history.opacity + first, g.by_log_alpha * g.by_log_alpha, s.seen, kGeometryDamping);
    store(splats.opacity + first, min(opacity * exp2(keep(s.seen, g.by_log_alpha * opacity_rate)), kMostOpacity));

    float* const sh = const_cast<float*>(cloud_.sh) + int64_t(cluster) * cloud_.sh_rows * kCluster + first;
    const Vecs recolor =
        g.by_color * adagrad(history.color + first, dot(g.by_color, g.by_color), s.seen, kColorDamping);
    const Vecs to_black = all(Vec{1, 1, 1} * kLeastBaseColor) - load3(sh, kCluster);
    const Vecs change = recolor * rates_.color;
    add3(sh, {max(change.x, to_black.x), max(change.y, to_black.y), max(change.z, to_black.z)}, s.seen);
    const Vecs direction = normalize(mean - camera_.position);
    if (owner.coefficients > 1)
      each_harmonic(kFittedCoefficients, direction,
                    [&](int k, F value) { add3(sh + 3 * k * kCluster, recolor * (value * rates_.harmonics), s.seen); });

    add(history.views + first, all(1.f), s.seen);
    add(history.alpha + first, 6.2832f * opacity * sqrt(s.sharp_determinant), s.seen);
    add(history.painted + first, g.painted, s.seen);
    add(history.misfit + first, g.misfit, s.seen);
    add3(&history.direction[0][first], direction, s.seen);
  }

  // 1 + rate M J^T G J, where M is `measure`, J the Jacobian and G the gradient by the covariance on screen.
  INLINE Mats stretch(const Screen& s, const Gradients& g, const Mats& measure, float* squares) const {
    // G has two terms: one through the splat's falloff, and one through the filter's dimming.
    const F sharp = 1 / s.sharp_determinant;
    const F a = s.a, b = s.b, c = s.c;
    const F by_uu = a * a * g.xx + 2 * a * b * g.xy + b * b * g.yy + g.by_log_alpha * (s.sharp_vv * sharp - a);
    const F by_vv = b * b * g.xx + 2 * b * c * g.xy + c * c * g.yy + g.by_log_alpha * (s.sharp_uu * sharp - c);
    const F by_uv = a * b * g.xx + (a * c + b * b) * g.xy + b * c * g.yy - g.by_log_alpha * (s.uv * sharp + b);

    const Vecs mu = measure(s.du), mv = measure(s.dv);
    const Vecs u = mu * by_uu + mv * by_uv;
    const Vecs v = mu * by_uv + mv * by_vv;
    const F square = dot(s.du, u) * dot(s.du, u) + 2 * dot(s.du, v) * dot(s.dv, u) + dot(s.dv, v) * dot(s.dv, v);
    const F rate = rates_.shape * adagrad(squares, square, s.seen, kGeometryDamping);
    auto row = [&](F of_u, F of_v) { return (s.du * of_u + s.dv * of_v) * rate; };
    return Mats{row(u.x, v.x), row(u.y, v.y), row(u.z, v.z)}.plus_identity(all(1.f));
  }

  const Cloud& cloud_;
  History* const history_;
  const Camera camera_;
  const Limits limits_;
  const Settings settings_;
  const Rates rates_;
};

}  // namespace mjxsim
