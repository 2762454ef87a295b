"""Panes of glass, which depth pictures see through: upright sheets of faint splats, from the floor to the waist."""

import numpy as np
from scipy import ndimage

import render
from mjxsim.scans.colliders.floor import Floor
from mjxsim.scans.voxels import Grid, flattened
from render.maths.rotations import to_matrix

_FAINT = 0.5  # the most opacity
_THIN = 0.3  # of its next side, the most that a flat splat's least may be
_ACROSS = 0.95  # the least cosine between its normal and the pane's
_CELL = 0.12  # metres
_HEIGHTS = (0.1, 0.94)  # metres over the floor, which a pane spans
_FILLED = 0.8  # of the cells of that span
_SHORTEST = 5  # cells
_SPREAD = (-1.2, 0.0, 1.2)  # standard deviations, at which a splat is sampled


def find_glass(splats: render.Splats, floor: Floor, headings: list[float]) -> np.ndarray:
    """Find points (N, 3) on panes that lie along or across any of these headings."""
    sides = np.sort(splats.scales, 1)
    faint = splats[(splats.opacities < _FAINT) & (sides[:, 0] < _THIN * sides[:, 1])]
    order = np.argsort(faint.scales, 1)
    axes = np.take_along_axis(to_matrix(faint.quats), order[:, None], 2)
    spans = axes * np.take_along_axis(faint.scales, order, 1)[:, None]
    found = [np.zeros((0, 3), np.float32)]
    for heading in np.add.outer(headings, [0, np.pi / 2]).ravel():
        faces = np.abs(axes[:, :, 0] @ [np.cos(heading), np.sin(heading), 0]) > _ACROSS
        samples = [
            faint.means[faces] + spans[faces] @ np.array([0, u, v], np.float32) for u in _SPREAD for v in _SPREAD
        ]
        found.append(_on_panes(np.concatenate(samples), floor, heading))
    return np.concatenate(found)


def _on_panes(points: np.ndarray, floor: Floor, heading: float) -> np.ndarray:
    """Keep the points of the sheets that face along this heading."""
    points = points[floor.grid.numbers(flattened(points)) < floor.heights.size]
    raised = np.column_stack([points[:, :2], floor.heights_of(points)])
    in_span = raised[(raised[:, 2] > _HEIGHTS[0]) & (raised[:, 2] < _HEIGHTS[1])]
    if len(in_span) == 0:
        return points[:0]
    grid = Grid.around(in_span, _CELL, heading)
    is_filled = grid.tally(in_span) > 0
    # A pane may lie across the boundary of two cells.
    layers = ndimage.maximum_filter1d(is_filled, 2, axis=0).sum(2, keepdims=True)
    is_pane = ndimage.binary_opening(layers >= _FILLED * np.ptp(_HEIGHTS) / _CELL, np.ones((1, _SHORTEST, 1)))
    is_pane &= is_filled.sum(2, keepdims=True) >= layers / 2
    return points[grid.columns.look_up(is_pane, flattened(raised)) & (raised[:, 2] > 0)]
