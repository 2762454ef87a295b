// The XLA call: unpacks batched buffers and spreads worlds over threads. ../__init__.py packs them.
#include "xla/ffi/api/ffi.h"

#include <memory>

#include "call.h"
#include "draw.h"
#include "render/support/parallel.h"

namespace mjxsim {
namespace {

namespace ffi = xla::ffi;

// Under vmap every buffer gains the same number of leading axes, each of length 1 or of the batch.
class Batch {
 public:
  Batch(ffi::RemainingArgs args, ffi::RemainingRets rets) {
    for (size_t i = 0; i < args.size(); ++i) inputs_.push_back(*args.get<ffi::AnyBuffer>(i));
    for (size_t i = 0; i < rets.size(); ++i) outputs_.push_back(**rets.get<ffi::AnyBuffer>(i));
    const auto rgb = outputs_[kRgbImage].dimensions();
    shape_.assign(rgb.begin(), rgb.end() - 3);
    for (int64_t length : shape_) worlds *= length;
  }

  template <typename T>
  Span<const T> input(int index, int64_t world) const {
    const auto dimensions = inputs_[index].dimensions();
    int64_t offset = 0;
    int64_t copies = 1;
    for (int axis = shape_.size() - 1; axis >= 0; world /= shape_[axis--]) {
      if (dimensions[axis] > 1) offset += world % shape_[axis] * copies;
      copies *= dimensions[axis];
    }
    const char* data = static_cast<const char*>(inputs_[index].untyped_data());
    return {reinterpret_cast<const T*>(data + offset * (inputs_[index].size_bytes() / copies)), length(index, 0)};
  }
  int length(int index, int axis) const { return inputs_[index].dimensions()[shape_.size() + axis]; }

  template <typename T>
  T* output(int index, int64_t world) const {
    const int64_t each = outputs_[index].element_count() / worlds;
    return each ? static_cast<T*>(outputs_[index].untyped_data()) + world * each : nullptr;
  }

  int64_t worlds = 1;

 private:
  std::vector<ffi::AnyBuffer> inputs_, outputs_;
  std::vector<int64_t> shape_;
};

struct World {
  Scene scene;
  View view;
  Layer out;

  World(const Batch& b, int64_t w)
      : scene{{b.input<Meshlet>(kCorners, w).data, b.input<float>(kAttributes, w).data, b.length(kAttributes, 1),
               b.input<Sphere>(kSpheres, w).data, b.input<Range>(kLevels, w).data, b.input<float>(kErrors, w).data,
               b.length(kErrors, 1)},
              {b.input<int32_t>(kTexels, w).data, b.input<Mips>(kMips, w)},
              {b.input<Cluster>(kGeometry, w).data, b.input<float>(kSh, w).data, b.length(kSh, 1),
               b.input<int32_t>(kRank, w).data, b.input<float>(kBounds, w).data, b.input<float>(kGroups, w).data,
               b.input<Owner>(kOwners, w)}},
        view{b.input<Camera>(kCamera, w).data, b.input<Part>(kParts, w),
             b.input<Light>(kLights, w),       b.input<Camera>(kShadows, w),
             b.input<Camera>(kWideShadows, w), b.input<Site>(kSites, w),
             b.input<Sky>(kSky, w).data,       b.length(kBehind, 0) ? b.input<float>(kBehind, w).data : nullptr},
        out{b.output<uint8_t>(kRgbImage, w), b.output<float>(kColorImage, w), b.output<float>(kDepthImage, w),
            b.output<int32_t>(kOwnerImage, w), b.output<float>(kSurfaceImage, w)} {}

  bool sees_same_splats(const World& other) const {
    return view.sites.size > 0 && !view.behind && scene.cloud.clusters == other.scene.cloud.clusters &&
           scene.cloud.sh == other.scene.cloud.sh && !std::memcmp(view.camera, other.view.camera, sizeof(Camera)) &&
           !std::memcmp(view.sites.data, other.view.sites.data, view.sites.size * sizeof(Site));
  }
};

Painter& painter() {
  // On the heap, or the compiler looks the thread up again inside every loop.
  thread_local const auto own = std::make_unique<Painter>();
  return *own;
}

ffi::Error Draw(ffi::ThreadPool pool, ffi::RemainingArgs args, ffi::RemainingRets rets, int32_t width, int32_t height,
                int32_t shadow_size, float mesh_error, float shadow_error, float min_alpha, float stop,
                float radius_clip, bool fill, bool caps_near) {
  if (args.size() != kInputs || rets.size() != kOutputs)
    return ffi::Error::InvalidArgument("mjxsim's kernel is out of date; reinstall it");
  const Batch batch(args, rets);
  if (batch.worlds == 0) return ffi::Error::Success();
  auto holds = [&](Input input, size_t bytes) { return batch.length(input, 1) * sizeof(float) == bytes; };
  if (!holds(kCamera, sizeof(Camera)) || !holds(kParts, sizeof(Part)) || !holds(kLights, sizeof(Light)) ||
      !holds(kSites, sizeof(Site)) || !holds(kSky, sizeof(Sky)))
    return ffi::Error::InvalidArgument("mjxsim's kernel is out of date; reinstall it");
  const Settings settings{width,     height, shadow_size, mesh_error, shadow_error,
                          min_alpha, stop,   radius_clip, fill,       caps_near};

  // A backdrop costs one picture, so it pays once a few worlds share it.
  const World first(batch, 0);
  int sharing = 0;
  for (int64_t w = 1; w < batch.worlds && sharing < 3; ++w) sharing += World(batch, w).sees_same_splats(first);
  Canvas backdrop;
  const bool ok =
      (sharing < 3 || parallel_for(pool, 1,
                                   [&](int64_t) {
                                     painter().backdrop(first.scene, first.view, settings, first.out.owner, backdrop);
                                   })) &&
      parallel_for(pool, batch.worlds, [&](int64_t w) {
        const World world(batch, w);
        const bool shares = sharing >= 3 && world.sees_same_splats(first);
        painter().draw(world.scene, world.view, settings, shares ? &backdrop : nullptr, world.out);
      });
  return ok ? ffi::Error::Success()
            : ffi::Error(ffi::ErrorCode::kResourceExhausted, "mjxsim ran out of memory while rendering");
}

}  // namespace
}  // namespace mjxsim

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(mjxsim_draw, mjxsim::Draw,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<int32_t>("width")
                                  .Attr<int32_t>("height")
                                  .Attr<int32_t>("shadow_size")
                                  .Attr<float>("mesh_error")
                                  .Attr<float>("shadow_error")
                                  .Attr<float>("min_alpha")
                                  .Attr<float>("stop")
                                  .Attr<float>("radius_clip")
                                  .Attr<bool>("fill")
                                  .Attr<bool>("caps_near"));

// How many of the libraries baseline, avx2 and avx512, in that order, this processor can run.
extern "C" int mjxsim_runnable_libraries() {
#ifdef __x86_64__
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))) return 1;
  // VBMI2 came with Ice Lake and Zen 4, whose AVX-512 has VL, DQ and BW too.
  return __builtin_cpu_supports("avx512vbmi2") ? 3 : 2;
#else
  return 1;
#endif
}

#pragma GCC visibility pop
