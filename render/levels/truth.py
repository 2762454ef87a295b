"""True pictures of a scan: all its splats in a large frame, averaged down."""

import dataclasses
from typing import NamedTuple

import numpy as np

from render.backends import protocol
from render.backends.cpu.fitting import COLOR, INVERSE_DEPTH, Scan, Shot
from render.levels.cameras import Viewpoint
from render.maths import constants
from render.scene.cloud import pack, single_level, site_cloud
from render.scene.gaussians import Gaussians

# Only some pixels of the large frame are drawn, on an even grid. That adds noise, which a fit averages, and no bias.
_DRAWN_SIDE = 256
_SIDES = (128, 64, 32, 16)
_STEEPEST = 12.0  # pixels by which the depth may change across a pixel that shows one surface
_QUALITY = dataclasses.replace(
    protocol.quality(lod=True, side=protocol.TRUE_SIDE),
    dilation=constants.DILATION * (_DRAWN_SIDE / protocol.TRUE_SIDE) ** 2,
    min_alpha=constants.MIN_ALPHA,
    stop=0.01,
)


class Example(NamedTuple):
    """Camera at the default quality, and what it should see."""

    shot: Shot
    truth: np.ndarray  # (5, H, W), with no inverse depth at an outline


def whole_scan(originals: Gaussians, antialiased: bool) -> Scan:
    """Pack a scan so that every splat is drawn at every distance."""
    return Scan(site_cloud(pack(originals, single_level(originals)), antialiased))


def draw_examples(originals: Scan, viewpoint: Viewpoint) -> list[Example]:
    """Draw one camera's true picture at several sizes, each of which calls for other levels."""
    picture = _draw(originals, viewpoint.shot(_DRAWN_SIDE, _QUALITY)).truth
    examples = []
    for side in _SIDES:
        picture = _halve(picture)
        examples.append(Example(viewpoint.shot(side, protocol.quality(lod=True, side=side)), picture))
    return examples


def draw_large_example(originals: Scan, viewpoint: Viewpoint) -> Example:
    """Draw the large frame itself, for splats that are to be a scan's own. Any renderer may draw those near a lens."""
    return _draw(originals, viewpoint.shot(_DRAWN_SIDE, dataclasses.replace(_QUALITY, caps_near=False)))


def _draw(originals: Scan, shot: Shot) -> Example:
    picture = originals.draw(shot)
    np.minimum(picture[COLOR], 1, out=picture[COLOR])
    return Example(shot, picture)


def _halve(picture: np.ndarray) -> np.ndarray:
    rows = picture[:, ::2] + picture[:, 1::2]
    half = (rows[:, :, ::2] + rows[:, :, 1::2]) / 4
    w = picture[INVERSE_DEPTH]
    change = np.abs(w[::2, ::2] - w[1::2, 1::2]) + np.abs(w[1::2, ::2] - w[::2, 1::2])
    half[INVERSE_DEPTH] *= change < half[INVERSE_DEPTH] * min(_STEEPEST / len(change), 0.5)
    return half
