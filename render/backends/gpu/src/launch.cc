// The XLA call that launches a list of kernels over chunks of worlds. It builds with no CUDA header or library:
// launcher.py hands it cuLaunchKernel and the kernels' handles, or the emulator's.
#include "launch.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace mjxsim {
namespace {

namespace ffi = xla::ffi;

constexpr int kEmulator = -1;  // stands in for a card's ordinal

// Programs name kernels by index, since an address would not outlive the process in a cache of compiled programs.
struct Kernels {
  LaunchKernel launch = nullptr;
  std::vector<void*> handles;
};
std::map<int, Kernels> kernels_by_ordinal;
std::mutex kernels_mutex;

Kernels kernels_of(int ordinal) {
  const std::lock_guard<std::mutex> lock(kernels_mutex);
  return kernels_by_ordinal[ordinal];
}

struct Table {  // as in kernels/types.cuh
  char* data;
  long long stride;
  int rows, columns;
};

Table table(const ffi::AnyBuffer& buffer) {
  const auto shape = buffer.dimensions();
  const long long stride = shape[0] > 1 ? buffer.size_bytes() / shape[0] : 0;
  const int rows = shape.size() > 1 ? shape[1] : 1;
  const int columns = shape.size() > 2 ? shape[2] : 1;
  return {static_cast<char*>(buffer.untyped_data()), stride, rows, columns};
}

#ifdef __SANITIZE_ADDRESS__
// XLA cuts its buffers from one block, inside which AddressSanitizer sees no overrun. So each gets a block of its own.
class Fenced {
 public:
  Fenced(const std::vector<ffi::AnyBuffer>& buffers, size_t operands, std::vector<Table>& tables)
      : buffers_(buffers), operands_(operands) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      copies_.emplace_back(buffers[i].size_bytes(), char(0x7F));  // a huge index, should one be read unwritten
      if (i < operands) std::copy_n(tables[i].data, copies_[i].size(), copies_[i].data());
      tables[i].data = copies_[i].data();
    }
  }
  ~Fenced() {
    for (size_t i = operands_; i < buffers_.size(); ++i)
      std::copy(copies_[i].begin(), copies_[i].end(), static_cast<char*>(buffers_[i].untyped_data()));
  }

 private:
  const std::vector<ffi::AnyBuffer>& buffers_;
  const size_t operands_;
  std::vector<std::vector<char>> copies_;
};
#endif

// `launches` has a row (kernel, blocks for each world, threads) for each launch. The last `scratch` results are reused
// by every chunk. Each kernel's one argument is a Table for every buffer, followed by `settings`.
ffi::Error Launch(void* stream, int32_t ordinal, ffi::RemainingArgs operands, ffi::RemainingRets results,
                  ffi::Span<const int32_t> launches, ffi::Span<const int32_t> settings, int32_t worlds, int32_t chunk,
                  int32_t scratch) {
  const Kernels kernels = kernels_of(ordinal);
  if (!kernels.launch)
    return ffi::Error::Internal("mjxsim's kernels are not loaded on card " + std::to_string(ordinal));

  std::vector<ffi::AnyBuffer> buffers;
  for (size_t i = 0; i < operands.size(); ++i) buffers.push_back(*operands.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < results.size(); ++i) buffers.push_back(**results.get<ffi::AnyBuffer>(i));
  const size_t settings_bytes = settings.size() * sizeof(int32_t);
  std::vector<Table> tables(buffers.size() + settings_bytes / sizeof(Table) + 1);
  std::transform(buffers.begin(), buffers.end(), tables.begin(), table);
  std::memcpy(&tables[buffers.size()], settings.begin(), settings_bytes);
#ifdef __SANITIZE_ADDRESS__
  const Fenced fenced(buffers, operands.size(), tables);
#endif

  void* argument = tables.data();
  for (int first = 0; first < worlds; first += chunk) {
    if (first > 0)
      for (size_t i = 0; i < buffers.size() - scratch; ++i) tables[i].data += chunk * tables[i].stride;
    const int count = std::min(chunk, worlds - first);
    for (size_t i = 0; i < launches.size(); i += 3) {
      const int kernel = launches[i], blocks = launches[i + 1], threads = launches[i + 2];
      const int status =
          kernels.launch(kernels.handles[kernel], blocks, count, 1, threads, 1, 1, 0, stream, &argument, nullptr);
      if (status) return ffi::Error::Internal("cuLaunchKernel gave CUDA error " + std::to_string(status));
    }
  }
  return ffi::Error::Success();
}

template <typename Binding>
auto with_arguments(Binding binding) {
  return std::move(binding)
      .RemainingArgs()
      .RemainingRets()
      .template Attr<ffi::Span<const int32_t>>("launches")
      .template Attr<ffi::Span<const int32_t>>("settings")
      .template Attr<int32_t>("worlds")
      .template Attr<int32_t>("chunk")
      .template Attr<int32_t>("scratch");
}

}  // namespace

#pragma GCC visibility push(default)

// It only launches kernels, so XLA may record it in a CUDA graph.
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    mjxsim_launch_on_card, Launch,
    with_arguments(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>().Ctx<ffi::DeviceOrdinal>()),
    {ffi::Traits::kCmdBufferCompatible});

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    mjxsim_launch_in_emulator, [](auto... arguments) { return Launch(nullptr, kEmulator, arguments...); },
    with_arguments(ffi::Ffi::Bind()));

extern "C" void mjxsim_set_kernels(int ordinal, LaunchKernel launch, void** handles, int count) {
  const std::lock_guard<std::mutex> lock(kernels_mutex);
  kernels_by_ordinal[ordinal] = {launch, std::vector<void*>(handles, handles + count)};
}

#pragma GCC visibility pop

}  // namespace mjxsim
