// The XLA call that steps a batch of worlds on XLA's threads. ../library.py packs its arguments.
#include "xla/ffi/api/ffi.h"

#include <mutex>
#include <sstream>

#include "render/common/parallel.h"
#include "step.h"

namespace mjxsim {
namespace {

namespace ffi = xla::ffi;

// A setup and its idle workers. There are as many workers as threads have ever stepped it at once.
class Stepper {
 public:
  explicit Stepper(Setup given) : setup(std::move(given)) {}

  std::unique_ptr<Worker> borrow() {
    std::lock_guard<std::mutex> lock(mutex_);
    if (idle_.empty()) return std::make_unique<Worker>(setup);
    std::unique_ptr<Worker> worker = std::move(idle_.back());
    idle_.pop_back();
    return worker;
  }

  void give_back(std::unique_ptr<Worker> worker) {
    std::lock_guard<std::mutex> lock(mutex_);
    idle_.push_back(std::move(worker));
  }

  const Setup setup;

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

std::mutex registry_mutex;
auto& registry = *new std::map<int64_t, Stepper>;  // never destroyed: a call may still run while Python exits

Stepper* find_stepper(int64_t id) {
  std::lock_guard<std::mutex> lock(registry_mutex);
  const auto found = registry.find(id);
  return found == registry.end() ? nullptr : &found->second;
}

Array typed(const ffi::AnyBuffer& buffer) {
  void* data = buffer.untyped_data();
  const int64_t size = buffer.element_count();
  switch (buffer.element_type()) {
    case ffi::F64:
      return {static_cast<double*>(data), size};
    case ffi::F32:
      return {static_cast<float*>(data), size};
    case ffi::S64:
      return {static_cast<int64_t*>(data), size};
    case ffi::S32:
    case ffi::U32:
      return {static_cast<int32_t*>(data), size};
    default:  // bool and uint8
      return {static_cast<uint8_t*>(data), size};
  }
}

// Hands out one world's part of each buffer in turn. Every buffer leads with the worlds.
class Cursor {
 public:
  Cursor(const std::vector<Array>& buffers, int64_t world, int64_t worlds)
      : next_(buffers.begin()), world_(world), worlds_(worlds) {}

  Array one() {
    const int64_t size = next_->size / worlds_;
    return slice(*next_++, world_ * size, size);
  }

  std::vector<Array> several(size_t count) {
    std::vector<Array> arrays(count);
    for (Array& array : arrays) array = one();
    return arrays;
  }

 private:
  std::vector<Array>::const_iterator next_;
  int64_t world_, worlds_;
};

ffi::Error Step(ffi::ThreadPool pool, ffi::RemainingArgs args, ffi::RemainingRets rets, int64_t id, int32_t count) {
  Stepper* stepper = find_stepper(id);
  if (!stepper) return ffi::Error::InvalidArgument("this program steps a Sim that was not made in this process");
  const Setup& setup = stepper->setup;
  const ffi::Error out_of_date = ffi::Error::InvalidArgument("mjxsim's physics library is out of date; reinstall it");
  if (args.size() != 2 + setup.leaves.size() + setup.inputs.size()) return out_of_date;
  if (rets.size() != 3 + kSlotFields + setup.outputs.size()) return out_of_date;

  std::vector<Array> buffers;
  for (size_t i = 0; i < args.size(); ++i) buffers.push_back(typed(*args.get<ffi::AnyBuffer>(i)));
  for (size_t i = 0; i < rets.size(); ++i) buffers.push_back(typed(**rets.get<ffi::AnyBuffer>(i)));
  const int64_t worlds = buffers[0].size;

  std::atomic<bool> fits{true};
  std::once_flag first_error;
  std::string error;
  const bool had_memory = parallel_for(pool, worlds, [&](int64_t index) {
    Cursor next(buffers, index, worlds);
    World world;
    world.was_diverged = next.one();
    world.old_remainder = next.one();
    world.leaves = next.several(setup.leaves.size());
    world.inputs = next.several(setup.inputs.size());
    world.diverged = next.one();
    world.overflow = next.one();
    world.remainder = next.one();
    world.contacts = next.several(kSlotFields);
    world.outputs = next.several(setup.outputs.size());

    std::unique_ptr<Worker> worker = stepper->borrow();
    if (!worker->fits(world)) {
      fits = false;
    } else if (!worker->step(world, count)) {
      std::call_once(first_error, [&] { error = std::string("MuJoCo stopped with an error: ") + last_error; });
    }
    stepper->give_back(std::move(worker));
  });
  if (!had_memory) return ffi::Error(ffi::ErrorCode::kResourceExhausted, "mjxsim ran out of memory for C MuJoCo");
  if (!error.empty()) return ffi::Error::InvalidArgument(error);
  return fits ? ffi::Error::Success() : ffi::Error::InvalidArgument("the state is not one of this Sim's model");
}

Names split(const char* words) {
  Names names;
  std::istringstream stream(words);
  for (std::string name; stream >> name;) names.push_back(name);
  return names;
}

}  // namespace
}  // namespace mjxsim

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    mjxsim_step, mjxsim::Step,
    xla::ffi::Ffi::Bind().Ctx<xla::ffi::ThreadPool>().RemainingArgs().RemainingRets().Attr<int64_t>("id").Attr<int32_t>(
        "count"));

// Makes `id` stand for this setup. The model must outlive every call; the names are separated by spaces.
extern "C" void mjxsim_register(int64_t id, mjModel* model, int keyframe, const char* leaves, const char* inputs,
                                const char* outputs) {
  using namespace mjxsim;
  std::lock_guard<std::mutex> lock(registry_mutex);
  registry.try_emplace(id, Setup{model, keyframe, split(leaves), split(inputs), split(outputs)});
}

#pragma GCC visibility pop
