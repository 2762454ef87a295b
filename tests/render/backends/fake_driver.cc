// Stands in for libcuda.so.1. It is compiled against NVIDIA's cuda.h, so its signatures are the real ones. It checks
// what it is given as the documentation says the driver does, and runs the kernels in the emulator.
#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <string>

struct CUlib_st {
  std::string code;
};
struct CUkern_st {
  void* emulated;
};

static bool initialised;
static void* emulator(const char* name) { return dlsym(dlopen(getenv("FAKE_DRIVER_EMULATOR"), RTLD_NOW), name); }

extern "C" {

int launches;

CUresult cuInit(unsigned flags) {
  initialised = flags == 0;
  return initialised ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error == CUDA_ERROR_NO_BINARY_FOR_GPU ? "CUDA_ERROR_NO_BINARY_FOR_GPU" : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned jit_options,
                           CUlibraryOption*, void**, unsigned library_options) {
  if (!initialised) return CUDA_ERROR_NOT_INITIALIZED;
  if (jit_options || library_options) return CUDA_ERROR_INVALID_VALUE;
  if (getenv("FAKE_DRIVER_REFUSES")) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const char* const bytes = static_cast<const char*>(code);
  const bool cubin = !memcmp(bytes, ELFMAG, SELFMAG);
  *library = new CUlib_st{{bytes, cubin ? static_cast<const Elf64_Ehdr*>(code)->e_shoff : strlen(bytes)}};
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  const bool in_cubin = library->code.find(std::string(".text.") + name + '\0') != std::string::npos;
  const bool in_ptx = library->code.find(std::string(".entry ") + name + '(') != std::string::npos;
  if (!in_cubin && !in_ptx) return CUDA_ERROR_NOT_FOUND;
  *kernel = new CUkern_st{emulator(name)};
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** extra) {
  const unsigned threads = block_x * block_y * block_z;
  if (!(grid_x && grid_y && grid_z && threads) || grid_y > 65535 || threads > 1024 || !arguments == !extra)
    return CUDA_ERROR_INVALID_VALUE;
  ++launches;
  const auto kernel = static_cast<CUfunction>(reinterpret_cast<CUkernel>(function)->emulated);
  return reinterpret_cast<decltype(&cuLaunchKernel)>(emulator("emulated_launch"))(
      kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra);
}
}
