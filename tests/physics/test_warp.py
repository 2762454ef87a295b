"""physics="warp" against C MuJoCo. Warp runs its kernels on the CPU here."""

import copy

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

from mjxsim import Sim

pytestmark = pytest.mark.usefixtures("warp")
XML = """<mujoco><size {size}/><option integrator="implicitfast"/><worldbody>
<geom name="floor" type="plane" size="1 1 1"/><camera name="top" pos="0 0 1" mode="trackcom"/>
<body name="crate" pos="0 0 0.099"><freejoint/><geom type="box" size="0.1 0.1 0.1" mass="1"/></body>
<body pos="1 0 1"><joint name="swing" axis="0 1 0"/><geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/></body>
</worldbody><actuator><position joint="swing" kp="5" kv="0.3"/></actuator>
<sensor><jointvel joint="swing"/></sensor></mujoco>"""


def heavier_on_a_lower_floor(key, model):
    drawn = jax.random.uniform(key)
    return model.replace(
        body_mass=model.body_mass.at[1].add(drawn), geom_pos=model.geom_pos.at[0, 2].add(-0.01 * drawn)
    )


def test_worlds_follow_c_mujoco_and_a_broken_one_is_flagged(scene_of):
    scene, ctrl = scene_of(XML.format(size="")), np.float32([[0.5], [-0.5], [0.2], [np.nan]])
    sim = Sim(scene, 4, 50, physics="warp", randomize=heavier_on_a_lower_floor)
    state = sim.reset(jax.random.key(0))
    for _ in range(4):
        state = sim.step(state, ctrl)
    assert state.diverged.tolist() == [False, False, False, True] and not state.overflow.any()
    for world in range(3):
        model, ours = copy.copy(scene.model), jax.tree.map(lambda x, i=world: x[i], jax.device_get(state.data))
        model.body_mass, model.geom_pos = (state._leaves[name][world] for name in ("body_mass", "geom_pos"))
        model.geom_sameframe = 0
        mujoco.mj_setConst(model, data := mujoco.MjData(model))
        data.ctrl = ctrl[world]
        mujoco.mj_step(model, data, 200)
        mujoco.mj_forward(model, data)
        for name in ("time", "qpos", "geom_xpos", "sensordata", "actuator_force"):
            np.testing.assert_allclose(getattr(ours, name), getattr(data, name), atol=3e-5, err_msg=name)
        assert (ours._impl.contact.dist < 0).sum() == data.ncon == 4
        normal = sum(mjx._src.support.contact_force(sim.model, ours, i)[0] for i in range(4))
        assert normal == pytest.approx(9.81 * model.body_mass[1], rel=0.01)


@pytest.mark.parametrize("size", ['nconmax="2"', 'njmax="8"'])
def test_contacts_that_do_not_fit_are_reported(scene_of, size):
    sim = Sim(scene_of(XML.format(size=size)), 2, 2, physics="warp")
    resting = sim.reset(jax.random.key(0))
    in_the_air = sim.reset(jax.random.key(0), qpos=resting.data.qpos.at[:, 2].set(0.5))
    assert [sim.step(state, np.zeros((2, 1))).overflow.tolist() for state in (resting, in_the_air)] == [
        [True, True],
        [False, False],
    ]
