// The emulator's fibers, barriers and collectives with no Python, so that .ci/installs can run them for aarch64.
#include <cstdio>

#include "../../../render/backends/gpu/src/intrinsics.h"

constexpr unsigned kThreads = 256;
static double results[kThreads];

// Holds integers and floats in registers across every kind of switch.
static void kernel() {
  __shared__ unsigned shared[kThreads];
  const unsigned own = threadIdx.x;
  const double kept = std::sqrt(own + 0.5);
  shared[own] = 3 * own;
  __syncthreads();
  const unsigned mirrored = shared[kThreads - 1 - own];
  const unsigned neighbour = __shfl_sync(~0u, own, (own % 32) ^ 1);
  results[own] = kept + mirrored + neighbour + __popc(__ballot_sync(~0u, own % 4 == 0));
}

int main() {
  for (const bool backwards : {false, true}) {
    std::fill_n(results, kThreads, 0);
    emulator::backwards = backwards;
    emulator::run_block(kThreads, kernel);
    for (unsigned t = 0; t < kThreads; ++t)
      if (results[t] != std::sqrt(t + 0.5) + 3 * (kThreads - 1 - t) + (t ^ 1) + 8) return 1;
  }
  std::puts("The emulator works.");
}
