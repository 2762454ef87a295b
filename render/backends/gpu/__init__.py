"""The `gpu` backend: CUDA kernels, which run on NVIDIA cards, or in an emulator where there is none."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import jax

from render.backends.gpu import launcher, self_check
from render.backends.gpu.call import draw
from render.backends.protocol import Backend


def load() -> None:
    """Load the kernels on every local card and check their picture, or load the emulator if JAX has no card."""
    if jax.default_backend() != "gpu":
        launcher.load_emulator()
        warnings.warn('JAX sees no GPU, so backend="gpu" runs its kernels in a slow emulator.', stacklevel=5)
        return
    cards = jax.local_devices()
    launcher.load_on_cards(cards)
    # Another thread is outside any jit, vmap or mesh that the caller is under.
    with ThreadPoolExecutor(1) as thread:
        for card in cards:
            thread.submit(self_check.check, card).result()


BACKEND = Backend(name="gpu", platform="gpu", load=load, falls_back=True, draw=draw, gradients_from="xla")
