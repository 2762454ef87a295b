"""Compiling the kernels with NVRTC, which comes with JAX's CUDA plugin. It needs no card and no toolkit."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

from render.common.cache import cached

_SOURCES = Path(__file__).parent / "kernels"
_MAIN = "draw.cu"
_OPTIONS = ("--std=c++17", "--use_fast_math", "--device-as-default-execution-space")


class Compiled(NamedTuple):
    code: bytes  # a cubin, or PTX that ends in a zero byte
    log: str


class Compiler:
    """Every failure is an OSError that names the cause.

    Args:
        newest: The newest major version of CUDA that the driver runs, if there is a driver.
    """

    def __init__(self, newest: int | None = None) -> None:
        from cuda import pathfinder  # slow to import

        try:
            self._library = ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)
        except pathfinder.DynamicLibNotFoundError:
            raise OSError('NVRTC was not found; pip install "mjxsim[cuda]" brings it') from None
        if newest is not None and self.version[0] > newest:
            # Another package, such as torch, has brought a newer one. JAX's plugin has loaded its own already.
            self._library = ctypes.CDLL(f"libnvrtc.so.{newest}")
        self._library.nvrtcGetErrorString.restype = c_char_p

    @property
    def version(self) -> tuple[int, int]:
        major = c_int()
        minor = c_int()
        self._call("nvrtcVersion", byref(major), byref(minor))
        return major.value, minor.value

    def code_for(self, architecture: int) -> bytes:
        """Choose what the driver loads on a card of this compute capability, such as 86. It is kept in the cache."""
        target = self.target_for(architecture)
        key = [repr((self.version, target, _OPTIONS, _sources())).encode()]
        (code,) = cached("kernels", key, lambda: [np.frombuffer(self.compile(target).code, np.uint8)])
        return code.tobytes()

    def target_for(self, architecture: int) -> str:
        """Choose the card's own machine code, or for a card that NVRTC does not know, PTX that its driver finishes."""
        count = c_int()
        self._call("nvrtcGetNumSupportedArchs", byref(count))
        known = (c_int * count.value)()
        self._call("nvrtcGetSupportedArchs", known)
        older = [number for number in known if number < architecture]
        if architecture in list(known):
            return f"sm_{architecture}"
        if not older:
            raise OSError(f"NVRTC {self.version[0]} does not compile for compute capability {architecture / 10}")
        return f"compute_{max(older)}"

    def compile(self, target: str, *options: str) -> Compiled:
        """Compile for a `target` such as "sm_86", or "compute_86" for PTX."""
        headers = _sources()
        main = headers.pop(_MAIN)
        program = c_void_p()
        included = (len(headers), _strings(list(headers.values())), _strings(list(headers)))
        self._call("nvrtcCreateProgram", byref(program), main.encode(), _MAIN.encode(), *included)
        try:
            flags = [f"--gpu-architecture={target}", *_OPTIONS, *options]
            status = self._library.nvrtcCompileProgram(program, len(flags), _strings(flags))
            log = self._output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                raise OSError(f"NVRTC could not compile the kernels for {target}: {log or self._describe(status)}")
            return Compiled(self._output(program, "CUBIN" if target.startswith("sm_") else "PTX"), log)
        finally:
            self._call("nvrtcDestroyProgram", byref(program))

    def _output(self, program: c_void_p, kind: str) -> bytes:
        size = c_size_t()
        self._call(f"nvrtcGet{kind}Size", program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{kind}", program, buffer)
        return buffer.raw

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._library, function)(*arguments)
        if status:
            raise OSError(f"{function} gave {self._describe(status)}")

    def _describe(self, status: int) -> str:
        return self._library.nvrtcGetErrorString(status).decode()


def _sources() -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(_SOURCES.glob("*.cu*"))}


def _strings(texts: Sequence[str]) -> ctypes.Array[c_char_p]:
    return (c_char_p * len(texts))(*(text.encode() for text in texts))
