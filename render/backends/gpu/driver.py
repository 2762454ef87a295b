"""The few calls that we make to NVIDIA's driver. Their signatures are those of cuda.h, in CUDA 12 and 13."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_void_p

_LIBRARY = "libcuda.so.1"


class Driver:
    """Every failure is an OSError that names the call."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(_LIBRARY)
        self._call("cuInit", 0)

    @property
    def cuda_version(self) -> int:
        """Newest major version of CUDA that the driver runs."""
        version = c_int()
        self._call("cuDriverGetVersion", byref(version))
        return version.value // 1000

    @property
    def launch_kernel(self) -> c_void_p:
        """Address of cuLaunchKernel. Given a handle from `load`, it takes the context from the stream."""
        return ctypes.cast(self._library.cuLaunchKernel, c_void_p)

    def load(self, code: bytes, names: Sequence[str]) -> list[c_void_p]:
        """Load handles of the kernels in a cubin or in PTX. They have no context, so they serve every such card."""
        library = c_void_p()
        self._call("cuLibraryLoadData", byref(library), code, None, None, 0, None, None, 0)
        handles = [c_void_p() for _ in names]
        for name, handle in zip(names, handles, strict=True):
            self._call("cuLibraryGetKernel", byref(handle), library, name.encode())
        return handles

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._library, function)(*arguments)
        if status:
            name = c_char_p()
            self._library.cuGetErrorName(status, byref(name))
            raise OSError(f"the driver's {function} gave {name.value.decode() if name.value else status}")
