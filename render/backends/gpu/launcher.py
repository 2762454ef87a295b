"""Handing the kernels to the launcher, src/launch.cc, which is the XLA call that runs them."""

import ctypes
import functools
from collections.abc import Sequence

import jax

from render.backends.gpu import nvrtc
from render.backends.gpu.driver import Driver
from render.common.libraries import load_library

TARGET = "mjxsim_launch"
KERNELS = ("choose_meshlets", "rasterize", "shade", "choose_clusters", "project", "mark_spans", "draw_tile")
_EMULATOR = -1  # stands in for a card's ordinal


def load_on_cards(cards: Sequence[jax.Device]) -> None:
    """Compile the kernels for each kind of card, and load them. Raises OSError if NVRTC or the driver fails."""
    driver = Driver()
    compiler = nvrtc.Compiler(driver.cuda_version)
    kernels = {}
    for card in cards:
        architecture = int(card.compute_capability.replace(".", ""))
        if architecture not in kernels:
            kernels[architecture] = driver.load(compiler.code_for(architecture), KERNELS)
        _hand_over(card.local_hardware_id, driver.launch_kernel, kernels[architecture])


@functools.cache
def load_emulator() -> ctypes.CDLL:
    """Run the kernels on the host. Raises OSError if the emulator was not built."""
    emulator = load_library("render/backends/gpu", "emulator")
    addresses = [ctypes.cast(getattr(emulator, kernel), ctypes.c_void_p) for kernel in KERNELS]
    _hand_over(_EMULATOR, ctypes.cast(emulator.emulated_launch, ctypes.c_void_p), addresses)
    return emulator


@functools.cache
def _launcher() -> ctypes.CDLL:
    launcher = load_library("render/backends/gpu", "launcher")
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(launcher.mjxsim_launch_on_card), platform="CUDA")
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(launcher.mjxsim_launch_in_emulator), platform="cpu")
    return launcher


def _hand_over(ordinal: int, launch: ctypes.c_void_p, kernels: Sequence[ctypes.c_void_p]) -> None:
    handles = (ctypes.c_void_p * len(kernels))(*kernels)
    _launcher().mjxsim_set_kernels(ordinal, launch, handles, len(kernels))
