"""Finding the pose and the colours with which a camera's render matches a photo."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np
from PIL import Image
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

import render
from mjxsim.scene import Scene
from render.common.errors import UserError
from render.maths.rotations import normalize

_RANGE = np.array([0.11] * 3 + [np.radians(11)] * 3)  # the metres and radians within which guesses lie
_GUESSES = 1024  # in a round
_STARTS = 8  # the best of them, which are all refined at the coarsest level
_ROUNDS = 4  # at most
_CONVINCING = 0.75  # the share of the photo's details that a round must explain to be the last
_ITERATIONS = 25  # at each level, at most
_OUTLIER = 0.5  # of the photo's contrast, past which a pixel's error counts less
_BLANK = 1e-5  # the contrast under which a photo has no details
_CLIPPED = 0.98  # the brightness past which a photo's colour says nothing


class _Level(NamedTuple):
    """Pictures are compared between two blurs. The wider takes out what the light does, and a lens's dark corners."""

    width: int
    blur: float  # pixels
    background: float


_LEVELS = (_Level(80, 2.5, 20), _Level(80, 1.0, 8), _Level(160, 1.2, 8), _Level(320, 1.2, 6))


class Match(NamedTuple):
    """How the camera must move, in its own frame, and how it sees colours."""

    shift: np.ndarray  # (3,) metres
    turn: Rotation
    color_map: np.ndarray  # (3, 4)
    explained: float  # the share of the variance of the photo's details that the render has too


def match_photo(scene: Scene, data: mujoco.MjData, camera: int, photo: Image.Image) -> Match:
    """Guess poses all around the camera's, and refine the best from coarse pictures to fine ones."""
    coarsest, coarse, *finer = (_Comparison(scene, data, camera, photo, level) for level in _LEVELS)
    rng = np.random.default_rng(0)
    motions: list[np.ndarray] = []
    for _ in range(_ROUNDS):
        guesses = sorted(_guesses(rng), key=coarsest.unexplained)[:_STARTS]
        starts = sorted(map(coarsest.refine, guesses), key=coarsest.unexplained)[: _STARTS // 2]
        motions += map(coarse.refine, starts)
        motion = min(motions, key=coarse.unexplained)
        if coarse.unexplained(motion) < 1 - _CONVINCING:
            break
    for comparison in finer:
        motion = comparison.refine(motion)
    explained = 1 - finer[-1].unexplained(motion)
    return Match(motion[:3], Rotation.from_rotvec(motion[3:]), finer[-1].color_map(motion), explained)


def _guesses(rng: np.random.Generator) -> np.ndarray:
    """Return (_GUESSES, 6): shifts and turns, each even within its ball. The first is no motion at all."""
    vectors = normalize(rng.normal(size=(_GUESSES, 2, 3))) * np.cbrt(rng.random((_GUESSES, 2, 1)))
    vectors[0] = 0
    return vectors.reshape(-1, 6) * _RANGE


class _Comparison:
    """Photo against renders at one level. A motion (6,) is a shift and a rotation vector in the camera's frame."""

    def __init__(self, scene: Scene, data: mujoco.MjData, camera: int, photo: Image.Image, level: _Level) -> None:
        width = min(level.width, photo.width)
        height = max(round(width * photo.height / photo.width), 1)
        self._model = scene.model
        self._data = copy.copy(data)
        self._camera = camera
        self._position = data.cam_xpos[camera].copy()
        self._axes = data.cam_xmat[camera].reshape(3, 3).copy()
        self._level = level
        self._photo = np.asarray(photo.resize((width, height), Image.Resampling.BOX), np.float32) / 255
        details = self._details(self._photo)
        if details.std() < _BLANK:
            raise UserError("the photo is blank, so it says nothing of where the camera is")
        self._wanted = details / details.std()
        self._renderer = render.Renderer(
            scene.model, scene.splats, camera, width=width, height=height, outputs=["color", "depth"], samples=2
        )

        # Steps that move the picture by about half a pixel.
        angle = 0.5 / float(self._renderer.intrinsics(scene.model)[0, 0])
        depth = np.asarray(self._draw(np.zeros(6)).depth)
        self._steps = angle * np.repeat([np.median(depth[depth > 0]) if depth.any() else 1, 1], 3)

    def unexplained(self, motion: np.ndarray) -> float:
        return float(np.mean(self._errors(motion) ** 2))

    def refine(self, motion: np.ndarray) -> np.ndarray:
        """Refine by Gauss-Newton on finite differences, which see edges move where a rasterizer's gradients do not."""

        def errors(steps: np.ndarray) -> np.ndarray:
            return self._errors(motion + self._steps * steps)

        def jacobian(steps: np.ndarray) -> np.ndarray:
            return np.column_stack([(errors(steps + unit) - errors(steps - unit)) / 2 for unit in np.eye(6)])

        found = optimize.least_squares(
            errors, np.zeros(6), jacobian, loss="soft_l1", f_scale=_OUTLIER, ftol=1e-4, max_nfev=_ITERATIONS, x_scale=4
        )
        return motion + self._steps * found.x

    def color_map(self, motion: np.ndarray) -> np.ndarray:
        """Return (3, 4), by least squares. It is drawn towards doing nothing, for colours that the picture lacks."""
        rendered, real = (_blur(image, 2).reshape(-1, 3) for image in (self._draw(motion).color, self._photo))
        kept = (real.max(1) < _CLIPPED) & (real.min(1) > 1 - _CLIPPED)
        inputs = np.column_stack([rendered, np.ones(len(rendered))])[kept]
        pull = 1e-4 * max(len(inputs), 1)
        return np.linalg.solve(inputs.T @ inputs + pull * np.eye(4), inputs.T @ real[kept] + pull * np.eye(4, 3)).T

    def _draw(self, motion: np.ndarray) -> render.Frame:
        self._data.cam_xpos[self._camera] = self._position + self._axes @ motion[:3]
        self._data.cam_xmat[self._camera] = (self._axes @ Rotation.from_rotvec(motion[3:]).as_matrix()).ravel()
        return self._renderer(self._model, self._data)

    def _details(self, image: np.ndarray) -> np.ndarray:
        """Return (pixels, 3), thinned as far as the blur allows."""
        stride = max(int(1.7 * self._level.blur), 1)
        sharp = _blur(image, self._level.blur)[::stride, ::stride]
        return (sharp - _blur(sharp, self._level.background / stride)).reshape(-1, 3)

    def _errors(self, motion: np.ndarray) -> np.ndarray:
        """Return what is left of the photo's details, once the render's are mixed to match them best."""
        details = self._details(self._draw(motion).color).astype(float)
        mixing, *_ = np.linalg.lstsq(details, self._wanted)
        return (details @ mixing - self._wanted).ravel()


def _blur(image: np.ndarray, pixels: float) -> np.ndarray:
    return ndimage.gaussian_filter(np.asarray(image), (pixels, pixels, 0))
