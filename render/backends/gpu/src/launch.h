// The signature of cuLaunchKernel, with its handles as plain pointers and its result as an int.
#pragma once

namespace mjxsim {

using LaunchKernel = int (*)(void* kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                             unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** arguments,
                             void** extra);

}  // namespace mjxsim
