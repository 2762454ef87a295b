"""The lidar against `mj_ray`, and on splats whose surface is known."""

import jax
import mujoco
import numpy as np
import pytest
from pictures import drawing, splat_floor, world

import render
from render.common.errors import UserError
from render.view.inputs import DATA_FIELDS

WEDGE = '<mesh name="wedge" vertex="0 0 0 1 0 0 0 1 0 0 0 1.5 0.8 0.9 1"/>'
YARD = """
<camera name="eye" pos="0.1 -0.2 0.5" xyaxes="0.8 -0.6 0.1 0 0.1 1" fovy="20"/>
<geom type="plane" size="4 4 1"/>
<geom type="mesh" mesh="wedge" pos="1 0.5 0"/>
<geom type="mesh" mesh="wedge" pos="-1.5 -2 0" euler="10 0 70"/>
<geom type="box" size="0.1 2 1" pos="-2.5 1 1" euler="0 0 -20"/>
<geom type="box" size="1 1 0.1" pos="0 0 2"/>
<geom size="0.4" pos="0.5 -1.8 0.6"/>
"""


def mj_rays(model, data, directions):
    rays = directions.reshape(-1, 3) @ data.cam_xmat[0].reshape(3, 3).T
    ranges = [mujoco.mj_ray(model, data, data.cam_xpos[0], ray, None, 1, -1, None) for ray in rays]
    return np.maximum(ranges, 0).reshape(directions.shape[:2])


def agreement(backend, **options):
    model, data = world(YARD, WEDGE)
    lidar = render.Lidar(model, backend=backend, **options)
    ranges = np.asarray(jax.jit(lambda lidar: lidar(model, data).depth)(lidar))
    expected = mj_rays(model, data, lidar.directions)
    assert ranges.shape == (lidar.height, lidar.width) and 0.3 < (expected > 0).mean() < 0.95
    return np.abs(ranges - expected)


def test_ranges_are_those_of_mj_ray(backend):
    errors = agreement(backend)
    assert (
        np.median(errors[errors > 0]) < 1e-4 and (errors < 0.01).mean() > 0.95
    )  # The rest pass within a pixel of an edge.


@pytest.mark.parametrize(
    "options",
    [
        dict(rings=1, columns=720, elevation=(-8, -8)),
        dict(rings=31, columns=101, elevation=(-90, 90)),
        dict(rings=12, columns=90, elevation=(-45, 5), samples=3),
    ],
)
def test_any_layout_of_beams(cpu, options):
    assert (agreement(cpu, **options) < 0.01).mean() > 0.95


def test_no_beam_ends_in_the_air_behind_an_edge(cpu):
    walls = '<geom type="box" size="0.3 0.01 2" pos="0 1 0"/><geom type="box" size="9 0.01 9" pos="0 3 0"/>'
    model, data = world('<camera xyaxes="1 0 0 0 0 1"/>' + walls)
    lidar = render.Lidar(model)
    ahead = -(lidar(model, data).depth * lidar.directions[..., 2])[:, 130:230]
    assert set(np.round(np.asarray(ahead, float), 2).ravel()) == {0.99, 2.99}


def test_it_sees_splats_from_each_worlds_own_pose(kernel):
    model, data = world('<camera xyaxes="1 0 0 0 0 1"/>')
    lidar = render.Lidar(
        model, {"world": splat_floor(2, 0.03)}, rings=4, columns=24, elevation=(-44, -25), backend=kernel
    )
    heights = np.array([0.3, 0.6], np.float32)
    arrays = {name: np.stack([getattr(data, name)] * 2).astype(np.float32) for name in DATA_FIELDS}
    arrays["cam_xpos"][:, 0, 2] = heights
    ranges = jax.vmap(drawing(model), (None, 0))(lidar, arrays).depth
    np.testing.assert_allclose(ranges, heights[:, None, None] / -lidar.directions[None, ..., 1], atol=0.02)


@pytest.mark.parametrize("options", [dict(rings=0), dict(elevation=(10, -10)), dict(elevation=5), dict(columns=1.5)])
def test_bad_options_are_named(options):
    with pytest.raises(UserError, match=next(iter(options))):
        render.Lidar(world(YARD, WEDGE)[0], **options)
