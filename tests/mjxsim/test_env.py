"""An Env's episodes: resets, frame stacks, delays and randomisation."""

import dataclasses

import jax
import mujoco
import numpy as np
import pytest
import slider

import mjxsim
from bench.suites import residency
from render.common.errors import UserError

WORLDS = 8
KEY = jax.random.key(0)


def push(amount):
    return np.broadcast_to(np.asarray(amount, np.float32).reshape(-1, 1), (WORLDS, 1))


@pytest.fixture(scope="module")
def env():
    return mjxsim.make(slider.Slider(fence=0.5), WORLDS, slider.scene(), frame_stack=3, final_obs=True)


def test_observations_match_their_spec(env):
    _, obs = env.reset(KEY)
    assert {name: (x.shape, x.dtype) for name, x in obs.items()} == {
        name: ((WORLDS, *spec.shape), spec.dtype) for name, spec in env.observation_spec.items()
    }
    assert obs["top"].shape == (WORLDS, 16, 16, 9) and obs["top"].dtype == np.uint8
    assert env.dt == pytest.approx(0.1)


def test_a_time_limit_restarts_the_episode_somewhere_new(env):
    state, first = env.reset(KEY)
    for count in range(1, 7):
        state, step = env.step(state, push(-0.3))
        assert (np.asarray(step.truncated) == (count == 6)).all() and not step.terminated.any()
    assert (step.obs["proprio"] == 0).all() and (step.obs["privileged"][:, 1] != first["privileged"][:, 1]).all()
    np.testing.assert_array_equal(step.info["privileged"][:, 1], first["privileged"][:, 1])
    np.testing.assert_allclose(step.info["privileged"][:, 0], -0.36, atol=0.01)
    np.testing.assert_array_equal(step.final_obs["privileged"], step.info["privileged"])
    np.testing.assert_allclose(step.reward, -4 * np.abs(np.diff(step.info["privileged"])[:, 0]), atol=1e-6)


def test_stacks_hold_the_last_frames_and_nothing_from_an_earlier_episode(env):
    state, obs = env.reset(KEY)
    frames = [obs["top"][..., 6:]] * 3
    fast = np.arange(WORLDS) < 3
    for _ in range(3):
        state, step = env.step(state, push(np.where(fast, 1, -0.5)))
        frames.append(step.final_obs["top"][..., 6:])
    np.testing.assert_array_equal(step.terminated, fast)
    stack = np.asarray(step.obs["top"])
    np.testing.assert_array_equal(stack[~fast], np.concatenate(frames[-3:], 3)[~fast])
    fresh = env.sim.render(env.sim.camera("top", width=16, height=16), state.sim).rgb
    np.testing.assert_array_equal(stack[fast], np.tile(fresh, 3)[fast])
    assert (frames[-1] != frames[-2]).any((1, 2, 3)).all()


def test_a_partial_reset_leaves_the_other_worlds(env):
    state, step = env.step(env.reset(KEY)[0], push(1))
    mask = np.arange(WORLDS) % 2 == 0
    _, obs = env.reset(jax.random.key(1), state, mask)
    for name in obs:
        np.testing.assert_array_equal(np.asarray(obs[name])[~mask], np.asarray(step.obs[name])[~mask])
    assert (np.asarray(obs["proprio"])[mask] == 0).all()


def test_a_nan_is_flagged_and_harms_no_other_world(env):
    state, _ = env.reset(KEY)
    qvel = np.array(state.sim.data.qvel)
    qvel[2] = np.nan
    sick = dataclasses.replace(state, sim=dataclasses.replace(state.sim, data=state.sim.data.replace(qvel=qvel)))
    healthy, step = (jax.device_get(env.step(start, push(0.5))[1]) for start in (state, sick))
    others = np.arange(WORLDS) != 2
    np.testing.assert_array_equal(step.info["invalid"], ~others)
    assert step.truncated[2] and step.reward[2] == 0
    for ours, theirs in zip(jax.tree.leaves(step), jax.tree.leaves(healthy), strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_array_equal(ours[others], theirs[others])


def test_scanning_matches_stepping(env):
    actions = np.random.default_rng(0).uniform(-1, 1, (8, WORLDS, 1)).astype(np.float32)
    state, _ = env.reset(KEY)
    _, steps = jax.jit(lambda env, state: jax.lax.scan(env.step, state, actions))(env, state)
    for action, reward in zip(actions, steps.reward, strict=True):
        state, step = env.step(state, action)
        np.testing.assert_allclose(step.reward, reward, atol=1e-6)


def test_each_world_has_its_own_delay():
    env = mjxsim.make(slider.Slider(), 32, slider.scene(), action_delay=(0, 2), auto_reset=False)
    state, _ = env.reset(KEY)
    applied = []
    for count in range(1, 9):
        state, step = env.step(state, np.full((32, 1), count / 10))
        applied.append(np.round(10 * step.info["applied"][:, 0]))
    delays = 8 - np.asarray(applied[-1])
    assert set(delays) == {0, 1, 2} and (state.steps == 8).all()
    np.testing.assert_array_equal(applied, np.maximum(np.arange(1, 9)[:, None] - delays[None], 0))


@pytest.mark.slow
def test_episodes_vary_in_two_cameras_without_recompiling():
    env = mjxsim.make(slider.Varied(), WORLDS, slider.scene())
    state, obs = env.reset(KEY)
    assert obs["top"].shape[1:] == (16, 16, 3) and obs["side"].shape[1:] == (12, 24, 3)
    corners = []
    pucks = []
    for _ in range(24):
        state, step = env.step(state, push(0))
        corners.append(np.asarray(step.obs["top"])[:, 0, 0, 0])
        pucks.append(np.asarray(step.obs["top"])[:, 10, 8])
        np.testing.assert_array_equal(corners[-1] > 128, state.look.visible["day"])
    assert 0 < np.mean(np.array(corners) > 128) < 1
    assert (pucks[0] == pucks[4]).all() and (pucks[4] != pucks[5]).any(1).all()
    action = jax.device_put(push(1), state.sim.data.ctrl.sharding)
    state = env.step(env.step(state, action)[0], action)[0]  # so that the watched steps include a restart
    assert residency.check(lambda state: env.step(state, action)[0], state)["status"] == "pass"


def test_a_wrong_action_shape_is_named(env):
    with pytest.raises(UserError, match=r"action must have shape \(8, 1\), got \(8,\)"):
        env.step(env.reset(KEY)[0], np.zeros(WORLDS))


def test_memory_may_be_any_pytree_and_carry_more_within_a_step():
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass(eq=False)
    class Count:
        steps: int

    class Mine(mjxsim.Task):
        action_size = 1
        max_steps = 9
        cameras = {"top": dict(width=8, height=8, outputs=["depth"])}  # noqa: RUF012

        def reset(self, key, model, data):
            return data, Count(0)

        def control(self, model, data, memory, action):
            return action, (memory, action)

        def evaluate(self, model, data, memory):
            return memory[1][0], False, {"success": False}, Count(memory[0].steps + 1)

    env = mjxsim.make(Mine(), 1, slider.scene(), physics="mujoco")
    state, step = env.step(env.reset(KEY)[0], [[0.5]])
    assert (state.memory.steps, step.reward) == (1, 0.5) and 1 < step.obs["top"].max() < 3


def test_a_wrong_camera_option_is_named(env):
    with pytest.raises(UserError, match="camera 'top' has no option 'widht'; use width, height"):
        env.sim.camera("top", widht=8)


def test_a_state_that_was_stored_with_fewer_contact_slots_gets_empty_ones():
    touching = slider.XML.replace('contype="0" conaffinity="0"', "")
    scene = mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(touching), {})
    state, _ = mjxsim.make(slider.Slider(), 2, scene, physics="mujoco").reset(jax.random.key(0))
    name = "engine/mjx/contact/dist"
    restored = state.with_arrays(state.to_arrays() | {name: -np.ones((2, 3), np.float32)})
    np.testing.assert_array_equal(restored.sim.data._impl.contact.dist, [[-1, -1, -1, 0, 0, 0, 0, 0]] * 2)


def test_a_camera_that_skips_steps_holds_each_worlds_last_frame(env):
    task = slider.Slider(fence=0.5)
    task.cameras = {"top": task.cameras["top"] | {"every": 3}}
    skipping = mjxsim.make(task, WORLDS, slider.scene(), final_obs=True)
    state, obs = skipping.reset(KEY)
    held = np.array(obs["top"])
    phases = set()
    for _ in range(8):
        state, step = skipping.step(state, push(np.linspace(0.2, 1, WORLDS)))
        state = state.with_arrays(state.to_arrays())
        fresh = np.asarray(skipping.sim.render(env.cameras["top"], state.sim).rgb)
        due = np.asarray(state.steps) % 3 == 0
        assert (fresh != held).any((1, 2, 3))[~due].all()
        held[due] = fresh[due]
        np.testing.assert_array_equal(step.obs["top"], held)
        phases.add(due.sum())
    assert phases - {0, WORLDS}, "episodes are out of step with each other"


@pytest.mark.slow
def test_a_lidar_is_one_of_a_tasks_cameras():
    task = slider.Slider()
    task.cameras = {"top": {"rings": 2, "columns": 8, "every": 2}}
    task.observe = lambda *arguments: mjxsim.Task.observe(task, *arguments)
    env = mjxsim.make(task, WORLDS, slider.scene())
    state, step = env.step(env.reset(KEY)[0], push(0))
    assert step.obs["top"].shape == (WORLDS, 2, 8)
    np.testing.assert_allclose(step.obs["top"], env.sim.render(env.cameras["top"], state.sim).depth)


def test_a_camera_that_skips_steps_can_be_swapped_for_another():
    task = slider.Slider()
    task.cameras = {"top": task.cameras["top"] | {"every": 3}}
    env = mjxsim.make(task, 1, slider.scene(), physics="mujoco")
    swapped = env.replace(cameras={"side": env.sim.camera("side", width=8, height=4)})
    assert swapped.observation_spec["side"].shape == (4, 8, 3) and "top" not in swapped.observation_spec


def test_swapping_out_a_camera_that_the_task_reads_by_name_is_refused():
    task = slider.Slider()
    task.observe = lambda key, model, data, memory, frames: {"picture": frames["top"].rgb}
    env = mjxsim.make(task, 1, slider.scene(), physics="mujoco")
    with pytest.raises(UserError, match=r"Slider.observe reads the camera 'top'.*now \['side'\]"):
        env.replace(cameras={"side": env.sim.camera("side", width=8, height=4)}).reset(KEY)


def test_an_env_cut_down_to_one_world_keeps_its_scene_on_the_device(env):
    leaves = jax.tree.leaves(env.replace(worlds=1))
    assert leaves and all(isinstance(leaf, jax.Array) and len(leaf.devices()) == 1 for leaf in leaves)
