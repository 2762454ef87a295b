// The XLA call: unpacks batched buffers and spreads worlds over threads. ../__init__.py packs them.
#include "xla/ffi/api/ffi.h"

#include <memory>

#include "call.h"
#include "draw.h"
#include "gradients/fitting.h"
#include "render/common/parallel.h"
#include "gradients/rows.h"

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

ffi::Error out_of_date() { return ffi::Error::InvalidArgument("mjxsim's kernel is out of date; reinstall it"); }
ffi::Error out_of_memory() {
  return ffi::Error(ffi::ErrorCode::kResourceExhausted, "mjxsim ran out of memory while rendering");
}
bool are_settings(ffi::Span<const int32_t> words) { return words.size() * sizeof(int32_t) == sizeof(Settings); }

ffi::Error Draw(ffi::ThreadPool pool, ffi::RemainingArgs args, ffi::RemainingRets rets,
                ffi::Span<const int32_t> settings_words) {
  if (args.size() != kInputs || rets.size() != kOutputs || !are_settings(settings_words)) return out_of_date();
  const Batch batch(args, rets);
  if (batch.worlds == 0) return ffi::Error::Success();
  auto holds = [&](Input input, size_t bytes) { return batch.length(input, 1) * sizeof(float) == bytes; };
  if (!holds(kCamera, sizeof(Camera)) || !holds(kParts, sizeof(Part)) || !holds(kLights, sizeof(Light)) ||
      !holds(kSites, sizeof(Site)) || !holds(kSky, sizeof(Sky)))
    return out_of_date();
  const Settings settings = *reinterpret_cast<const Settings*>(settings_words.begin());

  // A backdrop costs one picture, so it pays once a few worlds share it.
  const World first(batch, 0);
  int sharing = 0;
  for (int64_t w = 1; w < batch.worlds && sharing < 3; ++w) sharing += World(batch, w).sees_same_splats(first);
  Canvas backdrop;
  const bool ok =
      (sharing < 3 ||
       parallel_for(pool, 1,
                    [&](int64_t) { painter().backdrop(first.scene, first.view, settings, first.out, backdrop); })) &&
      parallel_for(pool, batch.worlds, [&](int64_t w) {
        const World world(batch, w);
        const bool shares = sharing >= 3 && world.sees_same_splats(first);
        painter().draw(world.scene, world.view, settings, shares ? &backdrop : nullptr, world.out);
      });
  return ok ? ffi::Error::Success() : out_of_memory();
}

using Floats = ffi::Buffer<ffi::F32>;

// Blends `rows` into the pixels `start`, and calls then(blender).
template <typename Then>
ffi::Error with_blender(Floats rows, Floats start, ffi::Span<const int32_t> settings_words, Then then) {
  if (rows.dimensions()[1] * sizeof(float) != sizeof(EllipseRow) || !are_settings(settings_words)) return out_of_date();
  const Span<const EllipseRow> ellipses{reinterpret_cast<const EllipseRow*>(rows.typed_data()),
                                        int(rows.dimensions()[0])};
  const Settings& settings = *reinterpret_cast<const Settings*>(settings_words.begin());
  const int status = or_out_of_memory([&] { return then(RowBlender(ellipses, start.typed_data(), settings)), 0; });
  return status == 0 ? ffi::Error::Success() : out_of_memory();
}

ffi::Error Blend(Floats rows, Floats start, ffi::Result<Floats> image, ffi::Span<const int32_t> settings) {
  return with_blender(rows, start, settings, [&](const RowBlender& blender) { blender.write(image->typed_data()); });
}

ffi::Error BlendGradient(Floats rows, Floats start, Floats by_image, ffi::Result<Floats> by_rows,
                         ffi::Span<const int32_t> settings) {
  return with_blender(rows, start, settings, [&](const RowBlender& blender) {
    blender.write_gradients(by_image.typed_data(), reinterpret_cast<EllipseRow*>(by_rows->typed_data()));
  });
}

}  // namespace
}  // namespace mjxsim

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(mjxsim_draw, mjxsim::Draw,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<xla::ffi::Span<const int32_t>>("settings"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(mjxsim_blend, mjxsim::Blend,
                              xla::ffi::Ffi::Bind()
                                  .Arg<mjxsim::Floats>()
                                  .Arg<mjxsim::Floats>()
                                  .Ret<mjxsim::Floats>()
                                  .Attr<xla::ffi::Span<const int32_t>>("settings"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(mjxsim_blend_gradient, mjxsim::BlendGradient,
                              xla::ffi::Ffi::Bind()
                                  .Arg<mjxsim::Floats>()
                                  .Arg<mjxsim::Floats>()
                                  .Arg<mjxsim::Floats>()
                                  .Ret<mjxsim::Floats>()
                                  .Attr<xla::ffi::Span<const int32_t>>("settings"));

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
