"""Whole trajectories of the benchmark scene against C MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest

from mjxsim.sim import Sim

WORLDS = 8
BOTTLE = slice(0, 3)  # of qpos
ARM = slice(7, 13)


@pytest.fixture(scope="module")
def sim(data_dir, scene_of):
    return Sim(scene_of(data_dir / "kitchen" / "scene.xml"), WORLDS, substeps=1, keyframe="home")


def side_by_side(sim, qpos, controls):
    """Yield our state and C's data after each step."""
    model = sim.scene.model
    qpos = np.float32(qpos)
    state = sim.reset(jax.random.key(0), qpos=qpos)
    datas = [mujoco.MjData(model) for _ in qpos]
    for data, start in zip(datas, qpos, strict=True):
        data.qpos = start
    for ctrl in np.float32(controls):
        state = sim.step(state, ctrl)
        for data, own in zip(datas, ctrl, strict=True):
            data.ctrl = own
            mujoco.mj_step(model, data)
        yield state, datas


def error(state, datas, part):
    return np.abs(np.asarray(state.data.qpos) - [data.qpos for data in datas])[:, part].max()


@pytest.mark.parametrize(("reach", "arm_gate", "saturates"), [(0.04, 1.9e-6, False), (0.4, 1e-5, True)])
def test_moving_arm(sim, reach, arm_gate, saturates):
    model = sim.scene.model
    ctrl = model.key_ctrl[0] + np.random.default_rng(0).uniform(-reach, reach, (WORLDS, 7))
    saturated = False
    for count, (state, datas) in enumerate(side_by_side(sim, [model.key_qpos[0]] * WORLDS, [ctrl] * 500), 1):
        saturated |= (np.abs(datas[0].actuator_force) >= model.actuator_forcerange[:, 1])[:6].any()
        if count in (1, 10, 50, 200, 500):
            assert error(state, datas, ARM) <= arm_gate
            assert error(state, datas, BOTTLE) <= 2.3e-5
    assert saturated == saturates
    assert np.abs(datas[0].qpos - model.key_qpos[0])[ARM].max() > reach / 2


def arm_pose(model, pinch):
    """Joint angles that put the pinch site at a point, with the hand turned as it is at home."""
    data = mujoco.MjData(model)
    jacobian = np.zeros((6, model.nv))
    site = model.site("arm/gripper/pinch").id
    data.qpos = model.key_qpos[0]
    for _ in range(20):
        mujoco.mj_forward(model, data)
        mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], site)
        data.qpos[ARM] += np.linalg.solve(jacobian[:, 6:12], np.r_[pinch - data.site_xpos[site], 0, 0, 0] / 2)
    return data.qpos[ARM].copy()


@pytest.mark.slow
def test_pads_lift_the_bottle(sim):
    model = sim.scene.model
    qpos = np.tile(model.key_qpos[0], (WORLDS, 1))
    targets = qpos[:, BOTTLE] + [0, 0, 0.03] + np.random.default_rng(0).uniform(-0.005, 0.005, (WORLDS, 3))
    qpos[:, ARM] = [arm_pose(model, target) for target in targets]
    close = np.c_[qpos[:, ARM], np.full(WORLDS, 255)]
    lift = np.c_[[arm_pose(model, target + np.array([0, 0, 0.12])) for target in targets], close[:, 6]]
    for state, datas in side_by_side(sim, qpos, [close] * 500 + [lift] * 700):  # noqa: B007
        pass
    assert (np.asarray(state.data.qpos)[:, 2] > qpos[:, 2] + 0.1).all()
    # A bottle that rocks between the pads is chaotic: C itself then turns a nudge of 1e-7 into 4e-4 m.
    apart = np.abs(np.asarray(state.data.qpos) - [data.qpos for data in datas])[:, BOTTLE].max(1)
    assert np.median(apart) < 1e-4 and apart.max() < 2e-3
