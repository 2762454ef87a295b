"""Choosing splats to keep. Each function gives a mask."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from render.frame import Frame
from render.maths import constants, harmonics
from render.maths.rotations import dot
from render.splats import Splats
from render.tools.survey import FOCAL, SIZE, Pose, Survey

_NEIGHBOURS = 8
_LONELY = 8.0  # times the usual distance to those neighbours
_ROUNDS, _VIEWS = 12, 12


def in_box(splats: Splats, corners: Sequence[float]) -> np.ndarray:
    low, high = np.sort(np.reshape(corners, (2, 1, 3)), 0)
    return ((splats.means >= low) & (splats.means <= high)).all(1)


def attached(splats: Splats) -> np.ndarray:
    """All but floaters: splats far from their neighbours, both for this scan and for their own size."""
    if len(splats) <= _NEIGHBOURS:
        return np.ones(len(splats), bool)
    tree = KDTree(splats.means, balanced_tree=False)
    reach = tree.query(splats.means, [_NEIGHBOURS + 1], workers=-1)[0][:, 0]
    return reach <= np.maximum(_LONELY * np.median(reach), 4 * splats.scales.max(1))


def most_important(splats: Splats, budget: int, survey: Survey) -> np.ndarray:
    """Start from none, and in each round add the splats that would mend most of what the pictures still lack.

    Ranking splats once, by how much each paints, loses whole regions of small ones and does no better than chance.
    """
    if budget >= len(splats):
        return np.ones(len(splats), bool)
    rng, keep = np.random.default_rng(0), np.zeros(len(splats), bool)
    poses = survey.poses(3 * _VIEWS, seed=1)
    views = list(zip(poses, survey.pictures(splats, poses), strict=True))
    for turn, count in enumerate(np.linspace(0.3 * budget, budget, _ROUNDS).round().astype(int)):
        chosen = views[turn % 3 :: 3]
        # Hidden, not removed, so that the renderer keeps its shape and is compiled once.
        frames = survey.pictures(dataclasses.replace(splats, opacities=splats.opacities * keep), [v[0] for v in chosen])
        gain = sum(_gain(splats, *view, frame, survey.radius) for view, frame in zip(chosen, frames, strict=True))
        # Neighbours would mend the same pixels, so chance spreads the choice.
        score = (np.maximum(gain, 0) + 1e-9 * splats.opacities) / (rng.random(len(keep)) + 0.05)
        keep[np.argsort(np.where(keep, 1, -score))[: count - keep.sum()]] = True
    return keep


def _gain(splats: Splats, pose: Pose, whole: Frame, partial: Frame, radius: float) -> np.ndarray:
    """About how much each splat would lower the squared error of `partial`, judged at the pixel of its centre."""
    _, narrow, wide = np.sort(splats.scales, 1).T
    x, y, z = ((splats.means - pose.position[None].astype(np.float32)) @ pose.axes.astype(np.float32)).T
    scale = np.float32(FOCAL) / np.maximum(-z, 0.1 * radius)
    shows = (z < 0) & (np.maximum(np.abs(x), np.abs(y)) - 2 * wide < SIZE / 2 / scale)
    pixel = tuple(np.clip(SIZE / 2 + offset * scale, 0, SIZE - 1).astype(int) for offset in (-y, x))
    wanted, drawn = (np.asarray(frame.rgb)[pixel] / np.float32(255) for frame in (whole, partial))
    surface = np.asarray((partial if partial.depth.any() else whole).depth)[pixel]
    behind = np.maximum(-z - surface, 0) * (surface > 0) / (wide + 1 / scale)
    blur = 0 if splats.antialiased else constants.DILATION
    area = np.sqrt(((narrow * scale) ** 2 + blur) * ((wide * scale) ** 2 + blur))
    colour = np.clip(splats.sh[:, 0] * harmonics.C0 + 0.5, 0, 1)
    return shows * area * splats.opacities / (1 + behind**2) * dot(wanted - drawn, colour - drawn)
