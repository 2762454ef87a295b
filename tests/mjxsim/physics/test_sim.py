"""What Sim promises under each engine: isolation, divergence, purity and residency."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxsim
from mjxsim.physics.batched.chunks import in_chunks
from mjxsim.sim import Sim
from render.common.errors import UserError

PUSHER = """<mujoco><option cone="elliptic" integrator="implicitfast"/><worldbody>
  <geom type="plane" size="1 1 0.1" contype="2"/>
  <body pos="-0.12 0 0.05"><joint name="rail" type="slide" axis="1 0 0" damping="2"/>
    <geom type="box" size="0.02 0.03 0.02" contype="2" conaffinity="0"/></body>
  <body pos="0 0 0.05"><freejoint/><geom type="box" size="0.05 0.05 0.05" conaffinity="2"/></body>
</worldbody><actuator><motor joint="rail" gear="20"/></actuator>
<keyframe><key name="ready" qpos="0.01 0 0 0.05 1 0 0 0" ctrl="0.1"/></keyframe></mujoco>"""
WORLDS = 6
KEY = jax.random.key(0)
REST = np.zeros((WORLDS, 1), np.float32)


def slippery(key, model):
    return model.replace(geom_friction=model.geom_friction * jax.random.uniform(key, minval=0.2, maxval=1))


@pytest.fixture(scope="module", params=["mjx", "mujoco", "mjx-stock"])
def sim(request, scene_of):
    return Sim(scene_of(PUSHER), WORLDS, substeps=25, keyframe="ready", physics=request.param, randomize=slippery)


def roll(sim, state, ctrl, steps=4):
    for _ in range(steps):
        state = sim.step(state, ctrl)
    return state


@pytest.mark.slow
def test_each_world_follows_its_own_model(sim):
    start = sim.reset(KEY)
    state = roll(sim, start, REST + 1)
    model = mujoco.MjModel.from_xml_string(PUSHER)
    tolerance = 1e-2 if sim.physics == "mjx-stock" else 1e-4  # MJX's boxes touch at other points than C's
    for friction, qpos in zip(start._leaves["geom_friction"], np.asarray(state.data.qpos), strict=True):
        model.geom_friction = friction
        data = mujoco.MjData(model)
        data.qpos = model.key_qpos[0]
        data.ctrl = 1
        mujoco.mj_step(model, data, 100)
        np.testing.assert_allclose(qpos[:4], data.qpos[:4], atol=tolerance)
    assert np.ptp(state.data.qpos[:, 1]) > 0.01
    np.testing.assert_allclose(state.data.time, 4 * sim.dt, rtol=1e-5)
    assert list(state._leaves) == ["geom_friction"]


def test_a_busy_world_leaves_the_others_alone(sim, same_bits):
    push = REST.copy()
    push[2] = 1
    calm = roll(sim, sim.reset(KEY), REST)
    busy = roll(sim, sim.reset(KEY), push)
    assert same_bits(calm, busy) == [world != 2 for world in range(WORLDS)]
    assert busy.data.qpos[2, 1] > calm.data.qpos[2, 1] + 0.1  # It has pushed the box, so it had more contacts.


def test_masked_reset(sim, same_bits):
    moved = roll(sim, sim.reset(KEY), REST + 1)
    mask = np.arange(WORLDS) % 3 == 0
    again = sim.reset(jax.random.key(1), moved, mask)
    assert same_bits(again, moved) == list(~mask)
    assert same_bits(again, sim.reset(jax.random.key(1))) == list(mask)
    assert same_bits(sim.step(again, REST), sim.step(moved, REST)) == list(~mask)


@pytest.mark.parametrize("cause", ["nan ctrl", "inf qvel", "blows up midway"])
def test_divergence_is_latched_and_contained(sim, same_bits, with_data, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # C MuJoCo logs its warnings to a file.
    start = sim.reset(KEY)
    ctrl = REST.copy()
    only = np.arange(WORLDS) == 1
    ctrl[only] = {"nan ctrl": np.nan, "blows up midway": 9e9}.get(cause, 0)
    qvel = np.where(only[:, None] & (cause == "inf qvel"), np.inf, start.data.qvel)
    state = sim.step(sim.step(with_data(start, qvel=qvel), ctrl), REST)
    assert list(state.diverged) == list(only)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    np.testing.assert_array_equal(state.data.qpos[1], start.data.qpos[1])
    np.testing.assert_allclose(state.data.geom_xpos[1], start.data.geom_xpos[1], atol=1e-6)
    assert same_bits(state, roll(sim, start, REST, 2)) == list(~only)
    assert not sim.reset(KEY, state, state.diverged).diverged.any()


def test_reset_to_given_positions(sim):
    qpos = np.tile(sim.scene.model.key_qpos[0], (WORLDS, 1))
    qpos[:, 0] = np.linspace(-0.1, 0, WORLDS)
    qpos[3, 1] = np.nan
    state = sim.reset(KEY, qpos=qpos, qvel=np.ones((WORLDS, 7)))
    fine = ~np.asarray(state.diverged)
    assert list(np.flatnonzero(~fine)) == [3]
    np.testing.assert_allclose(state.data.geom_xpos[:, 1, 0], state.data.qpos[:, 0] - 0.12, atol=1e-6)
    np.testing.assert_allclose(state.data.qpos[fine], qpos[fine], atol=1e-7)
    assert (state.data.qvel[fine] == 1).all() and np.allclose(state.data.ctrl, 0.1)


def test_legacy_keys(sim, same_bits):
    assert all(same_bits(sim.reset(jax.random.PRNGKey(0)), sim.reset(KEY)))


def test_no_transfers_or_compiles_once_warm(sim):
    ctrl = jnp.asarray(REST)
    compiles = []
    state = sim.step(sim.reset(KEY), ctrl)
    sim.reset(KEY, state, state.diverged)

    def listen(event, *_, **__):
        if "compile" in event:
            compiles.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        with jax.transfer_guard("disallow"):
            state = jax.block_until_ready(roll(sim, sim.reset(KEY, state, state.diverged), ctrl))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiles


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sim, state: sim.step(state, np.zeros(WORLDS)), r"ctrl must have shape \(6, 1\), got \(6,\)"),
        (lambda sim, state: sim.reset(KEY, qpos=np.zeros(8)), r"qpos must have shape \(6, 8\), got \(8,\)"),
        (lambda sim, state: sim.reset(KEY, state, [True]), r"mask must have shape \(6,\), got \(1,\)"),
        (lambda sim, state: sim.reset(KEY, state), "state and mask together"),
        (lambda sim, state: sim.reset(0), "one random key"),
        (lambda sim, state: sim.render(None, state, np.zeros(2)), "leading axis of 6 worlds"),
        (lambda sim, state: Sim(sim.scene, physics="bullet"), r"'bullet'.*'mjx', 'mujoco'"),
        (lambda sim, state: Sim(sim.scene, keyframe="home"), r"'home'.*'ready'"),
        (lambda sim, state: Sim(sim.scene, worlds=0), "worlds must be a positive integer"),
    ],
)
def test_mistakes(sim, call, message):
    with pytest.raises(UserError, match=message):
        call(sim, sim.reset(KEY))


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Probe:
    """Stands in for a renderer, and shows what it was given."""

    gain: jax.Array

    def __call__(self, model, data, look):
        return self.gain * model.geom_friction[0, 0] + data.qpos[0] + look


def test_render_sees_each_worlds_model_data_and_look(sim):
    state = sim.reset(KEY)
    look = np.arange(WORLDS, dtype=np.float32)
    expected = 2 * state._leaves["geom_friction"][:, 0, 0] + 0.01 + look
    np.testing.assert_allclose(sim.render(Probe(jnp.float32(2)), state, look), expected, rtol=1e-6)


@pytest.mark.parametrize("worlds", [3, 9, 64, 201])
def test_chunks_keep_worlds_in_order(worlds):
    x = np.arange(2.0 * worlds, dtype=np.float32).reshape(worlds, 2)
    np.testing.assert_array_equal(in_chunks(lambda x: 2 * x[:, 1], jnp.asarray(x)), 2 * x[:, 1])


@pytest.mark.slow
def test_two_devices():
    """The number of devices is fixed when JAX starts, so this needs a process of its own."""
    script = Path(__file__).with_name("two_devices.py")
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "PYTHONPATH": str(Path(mjxsim.__file__).parents[1])}
    done = subprocess.run([sys.executable, script], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
