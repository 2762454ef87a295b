"""The C engine: its two ways to step agree, and it works inside the caller's own transformations."""

from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest
from mujoco import mjx

from mjxsim import Sim
from mjxsim.physics.engines.native import library

ZOO = Path(__file__).parent / "models" / "zoo.xml"
WORLDS = 6
KEY = jax.random.key(0)


def heavier(key, model):
    """A change that derived constants follow, so that each world needs mj_setConst."""
    return model.replace(body_mass=model.body_mass * jax.random.uniform(key, minval=0.5, maxval=2))


def make(scene):
    return Sim(scene, WORLDS, 20, physics="mujoco", randomize=heavier)


@pytest.fixture(scope="module")
def sim(scene_of):
    return make(scene_of(ZOO))


@pytest.fixture(scope="module")
def start(sim):
    return sim.reset(KEY)


@pytest.fixture(scope="module")
def ctrl(sim):
    return np.random.default_rng(0).uniform(-1, 1, (WORLDS, sim.model.nu)).astype(np.float32)


def test_no_python_runs_in_a_step(sim, start, ctrl):
    program = jax.jit(sim.step).lower(start, ctrl).as_text()
    assert "mjxsim_step" in program and "callback" not in program


def test_our_steps_read_no_clock_and_the_users_still_do(sim, start, ctrl):
    readings = []
    data = mujoco.MjData(sim.scene.model)
    mujoco.set_mjcb_time(lambda: readings.append(0) or float(len(readings)))
    try:
        jax.block_until_ready(sim.step(start, ctrl))
        assert not readings
        mujoco.mj_step(sim.scene.model, data)
    finally:
        mujoco.set_mjcb_time(None)
    assert 0 < data.timer[mujoco.mjtTimer.mjTIMER_STEP].duration < len(readings)


def test_the_callback_gives_what_the_library_does(sim, start, ctrl, monkeypatch):
    def unbuilt():
        raise OSError("not built")

    monkeypatch.setattr(library, "load", unbuilt)
    with pytest.warns(UserWarning, match="steps through Python.*not built"):
        twin = make(sim.scene)
    broken = np.where(np.arange(WORLDS)[:, None] == 2, np.nan, ctrl)
    ours = sim.step(sim.step(start, ctrl), broken)
    theirs = twin.step(twin.step(start, ctrl), broken)
    sound = np.arange(WORLDS) != 2
    assert list(ours.diverged) == list(theirs.diverged) == list(~sound)
    np.testing.assert_allclose(ours.data.qpos, theirs.data.qpos, atol=1e-6)
    for (path, found), wanted in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(found[sound], wanted[sound], 1e-5, 1e-6, err_msg=jax.tree_util.keystr(path))


def test_a_world_does_not_depend_on_its_slot_or_on_those_before_it(sim, start, ctrl, same_bits):
    def backwards(tree):
        return jax.tree.map(lambda x: np.asarray(x)[::-1], tree)

    assert all(same_bits(backwards(sim.step(backwards(start), ctrl[::-1])), sim.step(start, ctrl)))


def test_inside_the_callers_vmap_and_scan(sim, start, ctrl, same_bits):
    def roll(ctrl):
        return jax.lax.scan(lambda state, _: (sim.step(state, ctrl), None), start, length=2)[0]

    both = jax.device_get(jax.jit(jax.vmap(roll))(np.stack([ctrl, -ctrl])))
    second = jax.tree.map(lambda x: x[1], both)
    assert all(same_bits(second, sim.step(sim.step(start, -ctrl), -ctrl)))


def test_matrices_are_laid_out_as_in_mjx(scene_of):
    scene = scene_of(ZOO)
    sim = Sim(scene, 1, 20, physics="mujoco")
    found = sim.step(sim.reset(KEY), np.zeros((1, sim.model.nu))).data._impl
    data = mujoco.MjData(scene.model)
    mujoco.mj_step(scene.model, data, 20)
    mujoco.mj_forward(scene.model, data)
    wanted = mjx.put_data(scene.model, data, impl="jax")._impl
    for name in ("M", "ten_J", "actuator_moment", "cinert"):
        np.testing.assert_allclose(getattr(found, name)[0], getattr(wanted, name), atol=1e-5, err_msg=name)
