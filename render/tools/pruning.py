"""Choosing splats to keep."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from render.frame import Frame
from render.levels.mend import mended
from render.maths import constants, harmonics
from render.maths.rotations import dot
from render.splats import Splats
from render.tools.main_part import in_main_part
from render.tools.survey import SIZE, Pose, Survey

_NEIGHBOURS = 8
_LONELY = 8.0  # times the usual distance to those neighbours
_ROUNDS = 12
_VIEWS = 12  # in each round, for each part of a scan
_FITTED_VIEWS = (300, 7200)  # the fewest and the most
_SPLATS_PER_VIEW = 30
_NEAREST = 0.3  # of a view's usual depth
_SHAKE = 0.1  # radians, and shares of the distance to the scan's middle


def in_box(splats: Splats, corners: Sequence[float]) -> np.ndarray:
    low, high = np.sort(np.reshape(corners, (2, 1, 3)), 0)
    return ((splats.means >= low) & (splats.means <= high)).all(1)


def attached(splats: Splats, is_room: bool = False) -> np.ndarray:
    """Select all but floaters: splats far from their neighbours, both for this scan and for their own size.

    The view from a room's windows is as sparse as that, and is kept.
    """
    if len(splats) <= _NEIGHBOURS:
        return np.ones(len(splats), bool)
    tree = KDTree(splats.means, balanced_tree=False)
    reach = tree.query(splats.means, [_NEIGHBOURS + 1])[0][:, 0]
    is_attached = reach <= np.maximum(_LONELY * np.median(reach), 4 * splats.scales.max(1))
    return is_attached | ~in_main_part(splats.means) if is_room else is_attached


def within_budget(
    splats: Splats, budget: int, survey: Survey, cameras: list[Pose], progress: Callable[[float], None]
) -> Splats:
    """Keep the splats that matter most, and fit them to stand for the rest too, where the `cpu` kernel was built."""
    if budget >= len(splats):
        return splats
    views = views_to_keep(survey, cameras, _ROUNDS * _VIEWS * survey.parts)
    kept = splats[most_important(splats, budget, survey, views)]
    views = views_to_keep(survey, cameras, int(np.clip(budget / _SPLATS_PER_VIEW, *_FITTED_VIEWS)))
    try:
        return mended(kept, splats, list(map(survey.viewpoint, views)), progress)
    except OSError as reason:
        warnings.warn(f"the splats that are left are not fitted to the whole scan: {reason}", stacklevel=1)
        return kept


def views_to_keep(survey: Survey, cameras: list[Pose], count: int) -> list[Pose]:
    """Choose the views by which splats are kept: the survey's, or else the user's own cameras and others near them."""
    if not cameras:
        return survey.poses(count, seed=1)
    rng = np.random.default_rng(1)
    shaken = []
    for index in np.resize(rng.permutation(len(cameras)), count):
        position, axes, fovy = cameras[index]
        reach = _SHAKE * min(float(np.linalg.norm(position - survey.centre)), survey.radius)
        turn = Rotation.from_rotvec(rng.uniform(-_SHAKE, _SHAKE, 3)).as_matrix()
        shaken.append(Pose(position + rng.uniform(-reach, reach, 3), turn @ axes, fovy))
    return shaken


def most_important(splats: Splats, budget: int, survey: Survey, poses: list[Pose]) -> np.ndarray:
    """Start from none, and in each round add the splats that would mend most of what the pictures still lack.

    Ranking splats once, by how much each paints, loses whole regions of small ones and does no better than chance.
    """
    rng = np.random.default_rng(0)
    keep = np.zeros(len(splats), bool)
    whole_frames = list(survey.pictures(splats, poses))
    widths = splats.scales.max(1)
    base_colour_only = dataclasses.replace(splats, sh=splats.sh[:, :1])
    counts = np.linspace(0.3 * budget, budget, _ROUNDS).round().astype(int)
    for turn, count in enumerate(counts):
        views = poses[turn::_ROUNDS]
        # Hidden, not removed, so that the renderer keeps its shape and is compiled once.
        kept = dataclasses.replace(splats, opacities=np.where(keep, splats.opacities, 0))
        compared = zip(views, whole_frames[turn::_ROUNDS], survey.pictures(kept, views), strict=True)
        gain = np.zeros(len(splats))
        for pose, whole, partial in compared:
            seen = _in_view(splats, widths, pose)
            gain[seen] += _gain(base_colour_only[seen], pose, whole, partial)
        # Neighbours would mend the same pixels, so chance spreads the choice.
        score = (np.maximum(gain, 0) + 1e-9 * splats.opacities) / (rng.random(len(keep)) + 0.05)
        best_first = np.argsort(np.where(keep, 1, -score))
        keep[best_first[: count - keep.sum()]] = True
    return keep


def _in_camera(splats: Splats, pose: Pose) -> np.ndarray:
    """Return (3, N): right, up and back."""
    return pose.axes.T.astype(np.float32) @ (splats.means - pose.position.astype(np.float32)).T


def _in_view(splats: Splats, widths: np.ndarray, pose: Pose) -> np.ndarray:
    x, y, z = _in_camera(splats, pose)
    return np.flatnonzero((z < 0) & (np.maximum(np.abs(x), np.abs(y)) - 2 * widths < -z * SIZE / 2 / pose.focal))


def _gain(splats: Splats, pose: Pose, whole: Frame, partial: Frame) -> np.ndarray:
    """Estimate how much each splat would lower the squared error of `partial`, at the pixel of its centre."""
    _, narrow, wide = np.sort(splats.scales, 1).T
    x, y, z = _in_camera(splats, pose)
    depth = -z
    # So that the few splats which happen to be close to this camera do not outweigh the rest.
    nearest = _NEAREST * np.median(whole.depth) + 1e-9
    pixels_per_metre = np.float32(pose.focal) / np.maximum(depth, np.maximum(nearest, wide))
    row = np.clip(SIZE / 2 - y * pixels_per_metre, 0, SIZE - 1).astype(int)
    column = np.clip(SIZE / 2 + x * pixels_per_metre, 0, SIZE - 1).astype(int)

    wanted = np.asarray(whole.rgb)[row, column] / np.float32(255)
    drawn = np.asarray(partial.rgb)[row, column] / np.float32(255)
    surface = np.asarray((partial if partial.depth.any() else whole).depth)[row, column]
    # How far behind the visible surface a splat lies, in units of its own size.
    buried = np.where(surface > 0, np.maximum(depth - surface, 0), 0) / (wide + 1 / pixels_per_metre)
    blur = 0 if splats.antialiased else constants.DILATION
    area = np.sqrt(((narrow * pixels_per_metre) ** 2 + blur) * ((wide * pixels_per_metre) ** 2 + blur))
    colour = np.clip(splats.sh[:, 0] * harmonics.C0 + 0.5, 0, 1)
    return area * splats.opacities / (1 + buried**2) * dot(wanted - drawn, colour - drawn)
