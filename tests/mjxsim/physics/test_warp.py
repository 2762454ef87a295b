"""physics="warp" against C MuJoCo. Warp runs its kernels on the CPU here."""

import copy
import re
import time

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
    scene = scene_of(XML.format(size=""))
    ctrl = np.float32([[0.5], [-0.5], [0.2], [np.nan]])
    sim = Sim(scene, 4, 50, physics="warp", randomize=heavier_on_a_lower_floor)
    state = sim.reset(jax.random.key(0))
    for _ in range(4):
        state = sim.step(state, ctrl)
    assert state.diverged.tolist() == [False, False, False, True] and not state.overflow.any()
    for world in range(3):
        model = copy.copy(scene.model)
        ours = jax.tree.map(lambda x, i=world: x[i], jax.device_get(state.data))
        model.body_mass, model.geom_pos = (state._leaves[name][world] for name in ("body_mass", "geom_pos"))
        model.geom_sameframe = 0
        data = mujoco.MjData(model)
        mujoco.mj_setConst(model, data)
        data.ctrl = ctrl[world]
        mujoco.mj_step(model, data, 200)
        mujoco.mj_forward(model, data)
        for name in ("time", "qpos", "geom_xpos", "sensordata", "actuator_force"):
            np.testing.assert_allclose(getattr(ours, name), getattr(data, name), atol=3e-5, err_msg=name)
        assert (ours._impl.contact.dist < 0).sum() == data.ncon == 4
        normal = sum(mjx._src.support.contact_force(sim.model, ours, i)[0] for i in range(4))
        assert normal == pytest.approx(9.81 * model.body_mass[1], rel=0.01)


RIG = """<mujoco><option integrator="{integrator}"/><worldbody>
<geom name="floor" type="plane" size="1 1 1"/>
<body name="paddle" mocap="true" pos="1 0 0.1"><geom size="0.1"/></body>
<body name="crate" pos="0 0 0.099"><freejoint/><geom type="box" size="0.1 0.1 0.1" mass="1"/></body>
<body pos="1 0 1"><joint name="swing" axis="0 1 0"/><geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/></body>
</worldbody><actuator><position joint="swing" kp="5" kv="0.03" timeconst="0.05"/></actuator>
<sensor><jointvel joint="swing"/></sensor></mujoco>"""


def tilted_floor_and_gravity(key, model):
    tilt = jax.random.uniform(key, minval=0.005, maxval=0.02)
    floor = jax.numpy.array([jax.numpy.cos(tilt), jax.numpy.sin(tilt), 0, 0])
    gravity = model.opt.gravity * (1 + 20 * tilt)
    return model.tree_replace({"geom_quat": model.geom_quat.at[0].set(floor), "opt.gravity": gravity})


@pytest.mark.parametrize("integrator", ["implicitfast", "RK4"])
def test_mocap_forces_activations_and_a_tilted_floor_follow_c_mujoco(scene_of, with_data, integrator):
    scene = scene_of(RIG.format(integrator=integrator))
    sim = Sim(scene, 2, 40, physics="warp", randomize=tilted_floor_and_gravity)
    paddle = [[[0.199, 0, 0.1]], [[1, 0, 0.1]]]
    push = np.zeros((2, 4, 6))
    push[:, 2, 0] = 30
    start = with_data(sim.reset(jax.random.key(0)), mocap_pos=paddle, xfrc_applied=push)
    state = sim.step(start, np.full((2, 1), 0.5))
    assert state.data.qpos[0, 0] < 0.01 < state.data.qpos[1, 0], "the paddle stops the first crate"
    for world in range(2):
        model = copy.copy(scene.model)
        model.geom_quat, model.opt.gravity = (state._leaves[name][world] for name in ("geom_quat", "opt.gravity"))
        model.geom_sameframe = 0
        data = mujoco.MjData(model)
        data.ctrl = 0.5
        data.mocap_pos = paddle[world]
        data.xfrc_applied = push[world]
        mujoco.mj_step(model, data, 40)
        mujoco.mj_forward(model, data)
        for name in ("qpos", "act", "sensordata", "qfrc_bias"):
            np.testing.assert_allclose(getattr(state.data, name)[world], getattr(data, name), atol=3e-5, err_msg=name)


def test_a_step_is_one_call_that_remembers_nothing(scene_of, with_data, same_bits):
    sim = Sim(scene_of(XML.format(size="")), 4, 50, physics="warp")
    start = sim.reset(jax.random.key(0))
    ctrl = np.zeros((4, 1), np.float32)
    program = jax.jit(sim.step).lower(start, ctrl).as_text()
    assert len(re.findall(r"custom_call @\w*callback", program)) == 1
    first = sim.step(start, ctrl)
    # Sound as an input, but the first substep blows up.
    wild = sim.step(with_data(start, qvel=np.outer([0, 9e9, 0, 9e9], np.ones(7))), ctrl)
    assert wild.diverged.tolist() == [False, True, False, True] and np.isfinite(wild.data.qpos).all()
    np.testing.assert_array_equal(wild.data.qpos[1], start.data.qpos[1])
    assert all(same_bits(sim.step(start, ctrl), first))

    def step(state, _):
        return sim.step(state, ctrl), None

    scanned = jax.jit(lambda state: jax.lax.scan(step, state, length=2)[0])(start)
    np.testing.assert_array_equal(scanned.data.qpos, sim.step(first, ctrl).data.qpos)


def test_a_long_compile_is_announced(monkeypatch, capsys):
    from mjxsim.physics.engines import warp_call

    with warp_call._notice_if_slow():
        pass
    monkeypatch.setattr(warp_call, "_NOTICE_SECONDS", 0)
    with warp_call._notice_if_slow():
        time.sleep(0.2)
    assert capsys.readouterr().err.count("Warp is compiling") == 1


@pytest.mark.parametrize(
    ("users", "in_our_set_up"), [("LOG_DEBUG", "LOG_DEBUG"), ("LOG_INFO", "LOG_WARNING"), ("LOG_ERROR", "LOG_ERROR")]
)
def test_warps_log_level_is_the_users(warp, scene_of, monkeypatch, users, in_our_set_up):
    from mjxsim.physics.engines import warp_call

    monkeypatch.setattr(warp.config, "log_level", getattr(warp, users))
    with warp_call._without_info_messages():
        assert warp.config.log_level == getattr(warp, in_our_set_up)
    Sim(scene_of(XML.format(size="")), worlds=1, physics="warp")
    assert warp.config.log_level == getattr(warp, users)


@pytest.mark.parametrize("size", ['nconmax="2"', 'njmax="8"'])
def test_contacts_that_do_not_fit_are_reported(scene_of, size):
    sim = Sim(scene_of(XML.format(size=size)), 2, 2, physics="warp")
    resting = sim.reset(jax.random.key(0))
    in_the_air = sim.reset(jax.random.key(0), qpos=resting.data.qpos.at[:, 2].set(0.5))
    assert [sim.step(state, np.zeros((2, 1))).overflow.tolist() for state in (resting, in_the_air)] == [
        [True, True],
        [False, False],
    ]
