"""Levels of detail for meshes."""

import numpy as np
import pytest
import trimesh
from pictures import world

from render.scene import shapes
from render.scene.shapes import Level, face_normals
from render.scene.simplify import simplify


def test_coarser_meshes_stay_within_their_error_and_keep_open_borders():
    model, _ = world("", visual='<quality numslices="96" numstacks="96"/>')
    half_sphere = shapes.round_shape(model, "top")[0]
    levels = simplify(half_sphere)
    assert len(levels) >= 4
    assert len(levels[-1].corners) < 100
    for level in levels:
        centroids = level.corners.mean(1) - [0, 0, 1]
        assert np.mean(1 - np.linalg.norm(centroids, axis=1)) < 1.5 * level.error + 1e-3
        a, b, c = level.corners.swapaxes(0, 1)
        area_from_above = np.cross(b - a, c - a)[:, 2].sum() / 2
        assert area_from_above == pytest.approx(np.pi, abs=2 * np.pi * level.error + 0.01)


@pytest.mark.parametrize("thickness", [0, 1e-4], ids=["a sheet with two sides", "a thin plate"])
def test_a_disc_keeps_its_outline(thickness):
    model, _ = world("", visual='<quality numslices="96" numstacks="8"/>')
    corners = shapes.round_shape(model, "cylinder")[0].corners * [1, 1, thickness]
    levels = simplify(Level(corners, np.repeat(face_normals(corners)[:, None], 3, 1)))
    assert len(levels[-1].corners) < 200
    for level in levels:
        a, b, c = level.corners.swapaxes(0, 1)
        area_from_above = np.maximum(np.cross(b - a, c - a)[:, 2], 0).sum() / 2
        assert area_from_above == pytest.approx(np.pi, abs=2 * np.pi * 1.5 * level.error + 0.01)


@pytest.mark.parametrize("radius", [0.005, 0.3, 50])
def test_a_mesh_that_takes_its_colours_from_a_palette_keeps_its_shape(radius):
    corners = radius * np.array(trimesh.creation.icosphere(4).triangles)
    is_upper = corners[..., 2].mean(1) > 0
    uv = np.where(is_upper[:, None, None], 0.25, 0.75) * np.ones((1, 3, 2))
    levels = simplify(Level(corners, corners / radius, uv=uv), keeps_uv=True)
    assert len(levels[-1].corners) < len(corners) / 10
    for level in levels:
        assert radius - np.linalg.norm(level.corners.mean(1), axis=1).min() < 3 * level.error
        assert (np.ptp(level.uv, axis=1) == 0).all()


@pytest.mark.parametrize("warp", [0, 0.3], ids=["a regular texture", "a warped one"])
def test_a_texture_slides_no_further_than_the_error_and_keeps_its_seam(warp):
    """A flat sheet, whose right half shows another part of the texture."""
    cells = np.indices((40, 40)).reshape(2, -1).T[:, None]
    xy = np.concatenate([cells + [(0, 0), (1, 0), (1, 1)], cells + [(0, 0), (1, 1), (0, 1)]]) / 40  # noqa: RUF005

    def uv_of(triangles):
        is_right = triangles.mean(1, keepdims=True)[..., :1] > 0.5
        return lambda points: points + warp * np.sin(3 * points) / 3 + 5 * is_right

    corners = np.pad(xy, ((0, 0), (0, 0), (0, 1)))
    levels = simplify(Level(corners, np.zeros_like(corners) + np.eye(3)[2], uv=uv_of(xy)(xy)), keeps_uv=True)
    assert len(levels[-1].corners) < len(corners) / 20
    for level in levels:
        xy = level.corners[..., :2]
        slid = np.abs(level.uv.mean(1, keepdims=True) - uv_of(xy)(xy.mean(1, keepdims=True)))
        assert slid.max() < 3 * level.error
