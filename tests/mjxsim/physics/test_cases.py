"""Small models that are easy to get wrong. Each is right by default, and right or refused under physics="mjx".

A model's <custom> may give its `steps` and its `tolerance`. It starts from its first keyframe.
"""

from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest

from mjxsim import Sim
from mjxsim.keyframes import home_keyframe, posed
from render.common.errors import UserError

CASES = {path.stem: path for path in sorted(Path(__file__).with_name("cases").rglob("*.xml"))}
REFUSED_BY_MJX = {
    "actuator_several_inputs": "actuator 0",
    "discrete_integrator": "the integrator DISCRETE",
    "force_sensor_spatial_tendon": "sensor 0, which would miss the pull of spatial tendons",
    "frictionless_elliptic": "condim 1 with elliptic cones",
    "rangefinder_camera": "a rangefinder on a camera",
    "rangefinder_data": "a rangefinder with more data than dist",
    "rangefinder_height_field": "a rangefinder in a scene with a height field",
    "tactile_sensor": "TACTILE",
    "touch_cylinder_site": "a touch sensor on a cylinder",
}
# docs/physics.md says how meshes, and the meshes that stand in for cylinders, differ under "mjx".
DIFFER_UNDER_MJX = {"ball_on_round_table", "can_on_round_table", "crossed_mesh_bars", "wheel_on_box"}


def check_against_c(scene, physics):
    model = scene.model
    settings = {"steps": 100, "tolerance": 1e-3}
    settings |= {model.numeric(i).name: model.numeric(i).data[0] for i in range(model.nnumeric)}
    steps = int(settings["steps"])
    tolerance = settings["tolerance"]
    sim = Sim(scene, 1, steps, home_keyframe(model), physics)
    state = sim.reset(jax.random.key(0))
    state = sim.step(state, state.data.ctrl)

    wanted = posed(model, home_keyframe(model))
    mujoco.mj_step(model, wanted, steps)
    mujoco.mj_forward(model, wanted)
    np.testing.assert_allclose(state.data.qpos[0], wanted.qpos, atol=tolerance, rtol=0)
    scale = np.maximum(1, np.abs(wanted.sensordata))
    np.testing.assert_allclose(state.data.sensordata[0] / scale, wanted.sensordata / scale, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", CASES)
def test_right_by_default(scene_of, name):
    check_against_c(scene_of(CASES[name]), "auto")


@pytest.mark.parametrize("name", sorted(CASES.keys() - REFUSED_BY_MJX.keys() - DIFFER_UNDER_MJX))
def test_right_under_mjx(scene_of, name):
    check_against_c(scene_of(CASES[name]), "mjx")


@pytest.mark.parametrize("name", REFUSED_BY_MJX)
def test_refused_by_name_under_mjx(scene_of, name):
    with pytest.raises(UserError, match=REFUSED_BY_MJX[name]):
        Sim(scene_of(CASES[name]), physics="mjx")


HILL = """<mujoco><asset><hfield name="hill" nrow="3" ncol="3" size="1 1 0.2 0.1" elevation="0 0 0  0 1 0  0 0 0"/>
</asset><worldbody><geom type="hfield" hfield="hill"/>
<body pos="0.5 0.2 {height}"><freejoint/><geom {shape}/></body></worldbody></mujoco>"""


def test_a_box_tumbles_on_a_height_field(scene_of):
    check_against_c(scene_of(HILL.format(height=0.18, shape='type="box" size="0.1 0.05 0.03"')), "auto")


def test_a_ball_rolls_down_a_height_field_under_mjx(scene_of):
    check_against_c(scene_of(HILL.format(height=0.155, shape='size="0.05"')), "mjx")
