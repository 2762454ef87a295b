// Stage: colour the visible triangles as MuJoCo's classic renderer does, with Blinn-Phong at their corners.
#pragma once

#include "shadows.h"
#include "texture.h"

namespace mjxsim {

class Shader {
 public:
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

  // The colour of the lanes `wanted` of one vector of `surface`.
  STAGE Vecs shade(const Surface& surface, int vector, I wanted, F x, F y) const {
    Vecs color{};
    const I triangle = surface.triangle(vector) & wanted;
    const I part = each_lane<I>([&](int i) { return surface.drawn[triangle[i] / kCluster].part; });
    const I meshlet = each_lane<I>([&](int i) { return surface.drawn[triangle[i] / kCluster].meshlet; });
    while (any(wanted)) {
      const int p = part[__builtin_ctz(bits(wanted))];
      const I lanes = wanted & (part == p);
      color = select(lanes, shade_part(p, meshlet, triangle & (kCluster - 1), surface.w(vector), x, y), color);
      wanted &= ~lanes;
    }
    return color;
  }

 private:
  struct Pose {
    Affine points;
    Mat normals;
  };
  struct Corner {
    Vecs local, position, normal, to_eye;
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
    if (part.specular * (light.specular.x + light.specular.y + light.specular.z) > 0) {
      const F highlight = pow(dot(corner.normal, normalize(to_light + corner.to_eye)), part.shininess);
      color = color + light.specular * keep(facing > 0, highlight * part.specular);
    }
    return color * strength;
  }

  // The same field of eight records.
  static INLINE F field(const float* const (&records)[kLanes], int index) {
    return each_lane<F>([&](int i) { return records[i][index]; });
  }

  Vecs shade_part(int p, I meshlet, I slot, F w, F x, F y) const {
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
      c[k].to_eye = normalize(c[k].position) * -1.f;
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
      const Vecs flat = normalize(cross(c[1].position - c[0].position, c[2].position - c[0].position));
      color = color + mix(lit, weights) * (*shadows_)[l].lit(ray(*view_->camera, x, y) * (1 / w), flat, F{});
    }

    if (part.texture >= 0) {
      Vecs uv[3];
      for (int k = 0; k < 3; ++k) {
        uv[k] = c[k].local;
        if (part.mapping == kExplicit && meshes.attribute_count == 15)
          uv[k] = {field(attributes, 9 + 2 * k), field(attributes, 10 + 2 * k), F{}};
        uv[k] = uv[k] * part.texture_scale + Vec{1, 1, 1} * part.texture_offset;
      }
      color = color * sample(scene_->textures, part.texture, part.mapping == kCube, mix(uv, exact),
                             {mix(uv, weights_at(x + 1, y)), mix(uv, weights_at(x, y + 1))});
    }
    return saturate(color);
  }

  const Scene* scene_;
  const View* view_;
  const std::vector<Shadow>* shadows_;
  std::vector<Light> lights_;
  std::vector<Pose> poses_;
};

}  // namespace mjxsim
