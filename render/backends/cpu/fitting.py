"""The `cpu` kernel's calls for fitting one scan: a picture, its gradient, and a step down that. See src/fitting.h.

They take NumPy arrays and go past XLA, so nothing is compiled, and they let other threads run.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from render.backends import native, records
from render.backends.cpu import library
from render.backends.protocol import Settings
from render.scene.cloud import Cloud
from render.view.types import Camera

# The channels of a picture (5, H, W).
COLOR = slice(0, 3)
TRANSMITTANCE = 3
INVERSE_DEPTH = 4  # 0 where the splats are too faint to make a surface
_CHANNELS = 5

_GRADIENT_WORDS = 13  # of a SplatGradient


class Rates(NamedTuple):
    """Longest step that one picture can make a splat take."""

    mean: float  # in the splat's own widths
    shape: float  # as a share of those widths
    opacity: float  # in doublings
    color: float  # in the first SH coefficient
    harmonics: float  # in the next three


class History(NamedTuple):
    """Each splat's sums over the pictures that it showed in. The kernel takes them as rows, (clusters, fields, 32)."""

    # Squared gradients, which shorten its later steps.
    mean: np.ndarray
    shape: np.ndarray
    opacity: np.ndarray
    color: np.ndarray

    views: np.ndarray
    alpha: np.ndarray  # summed over the screen, as if nothing were in front of it
    painted: np.ndarray  # the pixels' worth of colour that it gave
    misfit: np.ndarray  # the same, with each pixel times its mean squared error
    # Unit vectors from the cameras.
    direction_x: np.ndarray
    direction_y: np.ndarray
    direction_z: np.ndarray


class Shot(NamedTuple):
    """Camera and its settings, as the kernel reads them."""

    camera: np.ndarray
    settings: np.ndarray
    shape: tuple[int, int]
    focal: float

    @classmethod
    def of(cls, camera: Camera, settings: Settings) -> "Shot":
        words = np.concatenate([np.ravel(getattr(camera, field)) for field in records.CAMERA.fields], dtype=np.float32)
        return cls(words, native.pack_settings(settings), (settings.height, settings.width), float(max(camera.focal)))


class _Cloud(ctypes.Structure):
    """Cloud of src/types.h."""

    _fields_ = (
        ("geometry", ctypes.c_void_p),
        ("sh", ctypes.c_void_p),
        ("sh_rows", ctypes.c_int),
        ("rank", ctypes.c_void_p),
        ("bounds", ctypes.c_void_p),
        ("groups", ctypes.c_void_p),
        ("owners", ctypes.c_void_p),
        ("group_count", ctypes.c_int),
    )


class Scan:
    """Cloud of one site at the world's origin. Making it raises OSError if the kernel was not built."""

    def __init__(self, cloud: Cloud[np.ndarray]) -> None:
        self._kernel = library.load().functions
        self.cloud: Cloud[np.ndarray] = Cloud._make(map(np.ascontiguousarray, cloud))
        addresses = {name: array.ctypes.data for name, array in self.cloud._asdict().items()}
        self._struct = _Cloud(**addresses, sh_rows=cloud.sh.shape[1], group_count=len(cloud.owners))

    def draw(self, shot: Shot, for_gradients: bool = False) -> np.ndarray:
        """Draw (5, H, W)"""
        picture = np.empty((_CHANNELS, *shot.shape), np.float32)
        _call(
            self._kernel.mjxsim_draw_scan,
            ctypes.byref(self._struct),
            shot.camera,
            shot.settings,
            for_gradients,
            picture,
        )
        return picture

    def gradients(self, by_picture: np.ndarray) -> np.ndarray:
        """Compute a row for each splat that shows in this thread's last picture, given a loss's derivatives by that."""
        rows = np.empty((self._kernel.mjxsim_scan_ellipses(), _GRADIENT_WORDS), np.int32)
        return rows[: _call(self._kernel.mjxsim_scan_gradients, by_picture, rows)]

    def descend(self, history: np.ndarray, rates: Rates, shot: Shot, rows: np.ndarray, part: int, parts: int) -> None:
        """Move the merged splats of one part of the cloud down the gradients `rows`. Each thread may take a part."""
        state = (ctypes.byref(self._struct), history)
        picture = (shot.camera, shot.settings, np.array(rates, np.float32), rows, len(rows))
        _call(self._kernel.mjxsim_descend, *state, *picture, part, parts)


def _call(function: "ctypes._NamedFuncPointer", *arguments: object) -> int:
    result = function(*(ctypes.c_void_p(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in arguments))
    if result < 0:
        raise MemoryError("mjxsim ran out of memory while fitting levels of detail")
    return result
