"""Stepping through the library in src/, which XLA calls directly."""

import ctypes
import functools
import hashlib

import jax
import mujoco
import numpy as np

from mjxsim.physics.engines.native import fields
from mjxsim.physics.engines.native.fields import CONTACT_OUTPUTS, Request, Result
from mjxsim.physics.model.shared import SharedModel
from render.common.libraries import load_library

_TARGET = "mjxsim_step"
# Models by digest. A compiled program may outlive its Sim, so each distinct model stays for as long as the process.
_MODELS: dict[bytes, mujoco.MjModel] = {}


@functools.cache
def load() -> ctypes.CDLL:
    """Register the library with XLA. Raises OSError if it was not built, or was built for another MuJoCo."""
    library = load_library("mjxsim/physics/engines/native", "stepper")
    library.mjxsim_register.argtypes = [ctypes.c_int64, ctypes.c_void_p, ctypes.c_int, *[ctypes.c_char_p] * 3]
    library.mjxsim_register.restype = None
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(library.mjxsim_step), platform="cpu")
    return library


def is_built() -> bool:
    try:
        load()
    except OSError:
        return False
    return True


class Stepper:
    """Steps batches of one model, on XLA's threads."""

    def __init__(self, shared: SharedModel) -> None:
        self._library = load()
        self._shared = shared
        self._digest = _digest(shared.mj)
        self._mj = _MODELS.setdefault(self._digest, shared.mj)

    def __call__(self, count: int, request: Request) -> Result:
        shapes = fields.result_shapes(self._shared, request)
        identity = self._register(list(request.leaves), list(request.inputs), list(shapes.outputs))
        contact_shapes = [shapes.contacts[name] for name in CONTACT_OUTPUTS]
        flat_shapes = [shapes.diverged, shapes.overflow, shapes.remainder, *contact_shapes, *shapes.outputs.values()]
        # The library takes any number of leading axes as worlds, so the caller's own vmap is one call too.
        call = jax.ffi.ffi_call(_TARGET, flat_shapes, vmap_method="broadcast_all")
        arguments = [request.diverged, request.remainder, *request.leaves.values(), *request.inputs.values()]
        diverged, overflow, remainder, *rest = call(*arguments, id=np.int64(identity), count=np.int32(count))
        contacts = dict(zip(CONTACT_OUTPUTS, rest, strict=False))
        outputs = dict(zip(shapes.outputs, rest[len(contacts) :], strict=True))
        return Result(diverged, overflow, remainder, contacts, outputs)

    def _register(self, *name_lists: list[str]) -> int:
        """Give this model with these fields an id, which is the same in every process, so that programs are cached."""
        keyframe = -1 if self._shared.keyframe is None else self._shared.keyframe
        words = [" ".join(names).encode() for names in name_lists]
        digest = hashlib.sha256(repr((self._digest, keyframe, words)).encode()).digest()
        identity = int.from_bytes(digest[:8], signed=True)
        self._library.mjxsim_register(identity, self._mj._address, keyframe, *words)
        return identity


def _digest(mj: mujoco.MjModel) -> bytes:
    saved = np.zeros(mujoco.mj_sizeModel(mj), np.uint8)
    mujoco.mj_saveModel(mj, None, saved)
    return hashlib.sha256(saved.data).digest()
