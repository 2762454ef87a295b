"""What physics="mjx" lacks is refused by name there, and runs by default."""

import jax
import mujoco
import numpy as np
import pytest

from mjxsim.sim import Sim
from render.common.errors import UserError

TEMPLATE = """<mujoco><option {option}/><worldbody><geom name="table" type="box" size="1 1 0.1"/>
<body pos="0 0 0.19"><joint name="lift" type="slide" {joint}/><geom name="can" size="0.1 0.1" type="{shape}"/></body>
</worldbody><actuator><motor name="winch" joint="lift" gear="100" {motor}/></actuator></mujoco>"""
PLAIN = {"option": "", "joint": "", "shape": "sphere", "motor": ""}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"option": 'noslip_iterations="3"', "shape": "cylinder"}, "noslip_iterations"),
        ({"motor": 'delay="0.02" nsample="12"'}, "delay of actuator 'winch'"),
        ({"joint": 'damping="1 50"'}, "polynomial damping of joint 'lift'"),
        ({"option": 'integrator="implicit"'}, "IMPLICIT"),
        ({"option": 'actuatorgroupdisable="0"'}, "group of actuator 'winch'"),
    ],
)
def test_refused_by_mjx_and_run_by_c(scene_of, change, message):
    scene = scene_of(TEMPLATE.format(**PLAIN | change))
    with pytest.raises(UserError, match=f'{message}.*physics="mujoco"'):
        Sim(scene, physics="mjx")
    sim = Sim(scene, worlds=1, substeps=8)
    data = mujoco.MjData(scene.model)
    state = sim.reset(jax.random.key(0))
    for ctrl in (1.0, -1.0, 2.0, 0.0):
        state = sim.step(state, [[ctrl]])
        data.ctrl = ctrl
        mujoco.mj_step(scene.model, data, 8)
    np.testing.assert_allclose(state.data.qvel[0], data.qvel, atol=1e-5)
