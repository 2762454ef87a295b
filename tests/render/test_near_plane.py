"""What is near a sensor is seen, however large the rest of the scene is."""

import mujoco
import numpy as np
import pytest

import render
from render.common.errors import UserError
from render.options import for_true_pictures

FINGER = """<mujoco><worldbody><camera fovy="80"/><geom type="box" size="0.01 0.01 0.002" pos="0 0 -0.04"/>
<geom type="box" size="{} 0.1 0.1" pos="0 0 1" group="3"/></worldbody></mujoco>"""
pytestmark = pytest.mark.usefixtures("cpu")


def posed(half_width):
    model = mujoco.MjModel.from_xml_string(FINGER.format(half_width))
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return model, data


def depth(model, data, **options):
    return np.asarray(
        render.Renderer(model, **{"width": 16, "height": 16, "outputs": ["depth"]} | options)(model, data).depth
    )


def test_a_rooms_colliders_leave_a_wrist_cameras_fingers():
    alone = depth(*posed(0.1))
    model, data = posed(10)
    assert alone[8, 8] == pytest.approx(0.038)
    np.testing.assert_array_equal(depth(model, data), alone)
    assert depth(model, data, **for_true_pictures(model, {}))[8, 8] == pytest.approx(0.038)


def test_a_near_plane_that_was_chosen_holds():
    model, data = posed(10)
    assert not depth(model, data, near=0.05).any() and not depth(model, data, lod=False).any()
    model.vis.map.znear = 0.05
    assert not depth(model, data).any()
    with pytest.raises(UserError, match="near must be"):
        depth(model, data, near=0)


@pytest.mark.parametrize("lod", [True, False])
def test_a_lidar_sees_a_near_wall_in_a_large_hall(lod):
    model, data = posed(30)
    model.vis.map.znear = 0.05
    ahead = render.Lidar(model, rings=1, elevation=(0, 0), lod=lod)(model, data).depth[0, 180]
    right = mujoco.mj_ray(model, data, np.zeros(3), np.array([0, 0, -1.0]), None, 1, -1, np.zeros(1, np.int32))
    assert ahead == pytest.approx(right, abs=1e-5)
