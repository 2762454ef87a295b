// The CUDA kernels, built for the host. It shows their logic and their races, but not a card's fast arithmetic.
#include <mutex>
#include <type_traits>

#include "intrinsics.h"
#include "launch.h"
// After the intrinsics:
#include "../kernels/draw.cu"

namespace {

std::mutex one_at_a_time;
void (*kernel)(Call);
const Call* call;

}  // namespace

#pragma GCC visibility push(default)

// Threads and blocks run from the last to the first. A picture that then changes has a race.
extern "C" void emulate_backwards(bool backwards) {
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  emulator::backwards = backwards;
}

// Stands in for cuLaunchKernel.
extern "C" int emulated_launch(void* function, unsigned across, unsigned down, unsigned, unsigned threads, unsigned,
                               unsigned, unsigned, void*, void** arguments, void**) {
  const std::lock_guard<std::mutex> lock(one_at_a_time);
  kernel = reinterpret_cast<void (*)(Call)>(function);
  call = static_cast<const Call*>(arguments[0]);
  gridDim = {across, down};
  for (unsigned n = 0; n < across * down; ++n) {
    const unsigned index = emulator::backwards ? across * down - 1 - n : n;
    blockIdx = {index % across, index / across};
    emulator::run_block(threads, [] { kernel(*call); });
  }
  return 0;
}
static_assert(std::is_same_v<decltype(&emulated_launch), mjxsim::LaunchKernel>);

#pragma GCC visibility pop
