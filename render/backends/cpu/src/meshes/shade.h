// Stage: colour the visible triangles as MuJoCo's classic renderer does, with Blinn-Phong at their corners.
#pragma once

#include "coverage.h"
#include "shadows.h"
#include "../texture.h"

namespace mjxsim {

// The triangles of one vector of pixels.
struct Shaded {
  Vecs color;  // times the share that they cover
  F alpha;     // of the first
};

// Fragments are gathered by part, and shaded eight at a time.
class Shader {
 public:
  // Shades the pixels for which shows(vector) holds.
  template <typename Shows>
  STAGE void run(const Scene& scene, const View& view, const Surface& surface, const std::vector<Shadow>& shadows,
                 Shows shows) {
    prepare(scene, view, shadows);
    surface_ = &surface;
    shaded_.resize(surface.grid.wides() * kVectorsInWide);
    queues_.resize(view.parts.size);
    for (Queue& queue : queues_) queue.size = 0;
    surface.grid.each<F>([&](int i, F x, F y) {
      shaded_[i] = {Vecs{}, all(1.f)};
      const I wanted = shows(i);
      if (!any(wanted)) return;
      Fragments first, second;
      find_fragments(surface, i, x, y, first, second);
      enqueue(first, wanted, i, true);
      enqueue(second, wanted, i, false);
    });
    for (int p = 0; p < view.parts.size; ++p)
      if (queues_[p].size > 0) flush(p);
  }

  const Shaded& operator[](int vector) const { return shaded_[vector]; }

 private:
  struct Queue {
    Fragments fragments;
    I pixels;  // 8 * vector + lane, or its complement for a second fragment
    int size;
  };

  INLINE void enqueue(const Fragments& f, I wanted, int vector, bool is_first) {
    each_bit(bits(wanted & (f.share > 0)), [&](int lane) {
      const int p = surface_->drawn[f.triangle[lane] / kCluster].part;
      Queue& queue = queues_[p];
      const int n = queue.size++;
      queue.fragments.triangle[n] = f.triangle[lane];
      queue.fragments.w[n] = f.w[lane];
      queue.fragments.x[n] = f.x[lane];
      queue.fragments.y[n] = f.y[lane];
      queue.fragments.share[n] = f.share[lane];
      queue.pixels[n] = is_first ? kLanes * vector + lane : ~(kLanes * vector + lane);
      if (queue.size == kLanes) flush(p);
    });
  }

  STAGE void flush(int p) {
    Queue& queue = queues_[p];
    Fragments& f = queue.fragments;
    for (int n = queue.size; n < kLanes; ++n)
      f.triangle[n] = f.triangle[0], f.w[n] = f.w[0], f.x[n] = f.x[0], f.y[n] = f.y[0];
    const I meshlet = each_lane<I>([&](int i) { return surface_->drawn[f.triangle[i] / kCluster].meshlet; });
    const Shaded own = shade(p, meshlet, f.triangle & (kCluster - 1), f.w, f.x, f.y);
    Vecs color = own.color * f.share;
    asm("" : "+m"(color));  // so that it is rounded before it is added, and a pixel's two fragments add in either order
    for (int n = 0; n < queue.size; ++n) {
      const int pixel = std::max(queue.pixels[n], ~queue.pixels[n]);
      Shaded& to = shaded_[pixel / kLanes];
      const int lane = pixel % kLanes;
      to.color.x[lane] += color.x[n];
      to.color.y[lane] += color.y[n];
      to.color.z[lane] += color.z[n];
      if (queue.pixels[n] >= 0) to.alpha[lane] = own.alpha[n];
    }
    queue.size = 0;
  }

  // Moves the lights and parts into the camera's frame.
  void prepare(const Scene& scene, const View& view, const std::vector<Shadow>& shadows) {
    scene_ = &scene;
    view_ = &view;
    shadows_ = &shadows;
    const Camera& camera = *view.camera;
    lights_.assign(view.lights.data, view.lights.data + view.lights.size);
    for (Light& light : lights_) {
      light.position = camera.rotation(light.position - camera.position);
      light.direction = camera.rotation(light.direction);
    }
    poses_.resize(view.parts.size);
    for (int p = 0; p < view.parts.size; ++p) {
      const Vec& s = view.parts[p].scale;
      const Affine rigid = camera.from(view.parts[p].rotation, view.parts[p].position);
      poses_[p] = {{rigid.linear.scaled(s), rigid.shift}, rigid.linear.scaled({1 / s.x, 1 / s.y, 1 / s.z})};
    }
  }

  struct Pose {
    Affine points;
    Mat normals;
  };
  struct Corner {
    Vecs local, position, normal;
  };

  static INLINE Vecs reflect(const Light& light, const Part& part, const Corner& corner) {
    Vecs to_light = all(light.direction * -1.f);
    F strength = all(1.f);
    if (light.directional == 0) {
      const Vecs offset = light.position - corner.position;
      const F square = max(dot(offset, offset), 1e-24f);
      const F distance = sqrt(square);
      to_light = offset * (1 / distance);
      const F along = -dot(to_light, light.direction);
      strength =
          keep(along >= light.cos_cutoff,
               pow(along, light.exponent) / max(dot(light.attenuation, Vecs{all(1.f), distance, square}), 1e-12f));
    }
    const F facing = dot(corner.normal, to_light);
    Vecs color = part.rgb * (light.ambient + light.diffuse * max(facing, 0.f));
    if (part.specular * (light.specular.x + light.specular.y + light.specular.z) > 0 && any(facing > 0)) {
      const F highlight = pow(dot(corner.normal, normalize(to_light - normalize(corner.position))), part.shininess);
      color = color + light.specular * keep(facing > 0, highlight * part.specular);
    }
    return color * strength;
  }

  // The same field of eight records.
  static INLINE F field(const float* const (&records)[kLanes], int index) {
    return each_lane<F>([&](int i) { return records[i][index]; });
  }

  INLINE Shaded shade(int p, I meshlet, I slot, F w, F x, F y) const {
    const Part& part = view_->parts[p];
    const Meshes& meshes = scene_->meshes;
    const float *corners[kLanes], *attributes[kLanes];
    F normals[9];
    for (int i = 0; i < kLanes; ++i) {
      corners[i] = &meshes.meshlets[meshlet[i]].corners[0][0][slot[i]];
      attributes[i] = meshes.attributes + (int64_t(meshlet[i]) * kCluster + slot[i]) * meshes.attribute_count;
      normals[i] = load(attributes[i]);
    }
    transpose(normals);
    normals[8] = field(attributes, 8);
    Corner c[3];
    for (int k = 0; k < 3; ++k) {
      auto coordinate = [&](int axis) { return field(corners, (3 * k + axis) * kCluster); };
      c[k].local = {coordinate(0), coordinate(1), coordinate(2)};
      c[k].position = poses_[p].points(c[k].local);
      c[k].normal = normalize(poses_[p].normals(Vecs{normals[3 * k], normals[3 * k + 1], normals[3 * k + 2]}));
    }
    Vecs opposite[3];
    for (int k = 0; k < 3; ++k) {
      const Vecs &a = c[(k + 1) % 3].position, &b = c[(k + 2) % 3].position;
      opposite[k] = cross(a, b - a);
    }
    auto weights_at = [&](F px, F py) {
      const Vecs direction = ray(*view_->camera, px, py);
      const Vecs e{dot(opposite[0], direction), dot(opposite[1], direction), dot(opposite[2], direction)};
      return e * (1 / min(e.x + e.y + e.z, -1e-30f));
    };
    auto mix = [](const Vecs(&v)[3], const Vecs& weights) {
      return v[0] * weights.x + v[1] * weights.y + v[2] * weights.z;
    };
    const Vecs exact = weights_at(x, y);
    const Vecs weights = saturate(exact);

    // MuJoCo draws one pass for the lights without shadows and adds one for each other light, clamping each.
    const int shadowed = part.alpha < kOpaque ? 0 : int(shadows_->size());
    Vecs lit[3];
    for (int k = 0; k < 3; ++k) {
      lit[k] = all(part.rgb * part.emission);
      for (size_t l = shadowed; l < lights_.size(); ++l) lit[k] = lit[k] + reflect(lights_[l], part, c[k]);
      lit[k] = saturate(lit[k]);
    }
    Vecs color = mix(lit, weights);
    for (int l = 0; l < shadowed; ++l) {
      for (int k = 0; k < 3; ++k) lit[k] = saturate(reflect(lights_[l], part, c[k]));
      const Vecs unshadowed = mix(lit, weights);
      if (!any(unshadowed.x + unshadowed.y + unshadowed.z > 0)) continue;
      const Vecs flat = normalize(cross(c[1].position - c[0].position, c[2].position - c[0].position));
      color = color + unshadowed * (*shadows_)[l].lit(ray(*view_->camera, x, y) * (1 / w), flat);
    }

    F alpha = all(part.alpha);
    if (part.texture >= 0) {
      Vecs uv[3];
      for (int k = 0; k < 3; ++k) {
        uv[k] = c[k].local;
        if (part.mapping == kExplicit && meshes.attribute_count == 15)
          uv[k] = {field(attributes, 9 + 2 * k), field(attributes, 10 + 2 * k), F{}};
        uv[k] = uv[k] * part.texture_scale + Vec{1, 1, 1} * part.texture_offset;
      }
      const Vecs next[2] = {mix(uv, weights_at(x + 1, y)), mix(uv, weights_at(x, y + 1))};
      auto look_up = [&](Channels channels) {
        return sample(scene_->textures, part.texture, part.mapping == kCube, mix(uv, exact), next, channels);
      };
      color = color * look_up(Channels::kColor);
      if (part.alpha < kOpaque) alpha *= look_up(Channels::kAlpha).x;
    }
    return {saturate(color), alpha};
  }

  const Scene* scene_;
  const View* view_;
  const std::vector<Shadow>* shadows_;
  std::vector<Light> lights_;
  std::vector<Pose> poses_;
  const Surface* surface_;
  std::vector<Queue> queues_;
  std::vector<Shaded> shaded_;
};

}  // namespace mjxsim
