"""`real`: delays against C MuJoCo's own, joint targets, and the camera."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mjxsim
import render
from mjxsim.keyframes import posed
from mjxsim.real import camera
from mjxsim.tasks import make_task
from render.common.errors import UserError
from render.maths.joints import Joint, Joints

# A camera looks along a rail, at a wall that a servo moves, so that its depth says when the picture was taken.
RAIL = """<mujoco><option timestep=".002" gravity="0 0 0" integrator="implicitfast"/><worldbody><camera name="eye"/>
<body pos="0 0 -3"><joint name="rail" type="slide" axis="0 0 1" damping="8"/><geom type="box" size="9 9 .5" mass="1"/>
</body></worldbody><actuator><position joint="rail" kp="40" ctrlrange="-1 1" {}/></actuator>{}
<keyframe><key name="home" qpos=".25" ctrl=".25"/></keyframe></mujoco>"""
OFF = mjxsim.Real(False, False, action_delay=0, camera_delay=0, camera_effects=False, vary_servos=False)
ACTIONS = np.array([0.25, 0.25, 0.9, 0.9, -0.4, -0.4, 0.1, 0.1])


class Rail(mjxsim.Task):
    keyframe = "home"
    action_size = 1
    max_steps = 50
    cameras = {"eye": {"width": 8, "height": 8, "outputs": ["depth"]}}  # noqa: RUF012

    def control(self, model, data, memory, action):
        return action, memory

    def evaluate(self, model, data, memory):
        return 0.0, False, {"success": False}, memory

    def expert(self, model, data, memory):
        return jnp.array([-0.5])


def rail(servo="", more=""):
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(RAIL.format(servo, more)))


def played(scene, actions=ACTIONS, worlds=1, physics="mujoco", **settings):
    env = mjxsim.make(Rail(), worlds, scene, physics=physics, real=dataclasses.replace(OFF, **settings))
    state, _ = env.reset(jax.random.key(0))
    rows = []
    for action in actions:
        state, step = env.step(state, np.full((worlds, 1), action))
        rows.append((state.sim.data.qpos[:, 0], 2.5 - step.obs["eye"][:, 4, 4], state.sim.data.ctrl[:, 0]))
    return np.moveaxis(rows, 1, 0).squeeze()


def in_c(delay):
    """The positions at every timestep, with MuJoCo's own delay."""
    model = rail(f'delay="{delay}" nsample="200"').model
    data = posed(model, "home")
    positions = [data.qpos[0]]
    for action in np.repeat(ACTIONS, 50):
        data.ctrl = action
        mujoco.mj_step(model, data)
        positions.append(data.qpos[0])
    return np.array(positions)


@pytest.mark.slow
@pytest.mark.parametrize(("physics", "own", "added"), [("mujoco", 0, 0.034), ("mjx", 0.05, 0.084)])
def test_commands_and_pictures_are_late_by_less_than_a_step(cpu, physics, own, added):
    scene = rail(f'delay="{own}" nsample="40"' if own else "")
    qpos, seen, ctrl = played(scene, physics=physics, action_delay=added, camera_delay=0.13)
    expected = in_c(own + added)
    np.testing.assert_allclose(qpos, expected[50::50], atol=2e-3)
    timesteps = np.maximum(np.arange(50, 401, 50) - 65, 0)
    # A past pose is interpolated between slices of a step. It must be nearer than that of 4 ms before or after.
    shifted = [np.abs(seen - expected[np.maximum(timesteps + shift, 0)]).max() for shift in (0, -2, 2)]
    assert shifted[0] < min(shifted[1:]) and shifted[0] < 0.01 * np.ptp(expected)
    np.testing.assert_allclose(ctrl, ACTIONS)
    assert np.abs(in_c(own + added + 0.01)[50::50] - qpos).max() > 0.01


def test_a_delayed_servo_begins_with_its_keyframes_control_as_its_past():
    sim = mjxsim.Sim(rail('delay=".05" nsample="40"'), 1, keyframe="home", substeps=50)
    state = sim.reset(jax.random.key(0))
    assert sim.step(state, state.data.ctrl).data.qpos[0, 0] == pytest.approx(0.25, abs=1e-6)


@pytest.mark.slow
def test_backlash_swallows_a_small_command_and_each_episode_draws_its_own_servo(cpu):
    scene = rail(more='<custom><numeric name="servos:backlash" data=".1"/></custom>')
    qpos, _, _ = played(scene, [0.27] * 3 + [0.5] * 25, worlds=16, vary_servos=True)
    np.testing.assert_allclose(qpos[2], 0.25, atol=1e-6)
    slack = 0.5 - qpos[-1]
    assert 0.025 <= slack.min() < 0.04 < 0.06 < slack.max() <= 0.1
    assert np.ptp((qpos[4] - 0.25) / (qpos[-1] - 0.25)) > 0.05


@pytest.mark.slow
def test_ones_own_task_gets_joint_targets_and_keeps_its_expert(cpu):
    env = mjxsim.make(make_task(Rail, ["real=true", "vary_servos=false", "rate=8"]), 2, rail(), physics="mujoco")
    assert env.dt == pytest.approx(1 / 8) and env.task.describe()["joints"][0]["name"] == "rail"
    state, obs = env.reset(jax.random.key(0))
    np.testing.assert_allclose(obs["proprio"], 0)
    state, step = env.step(state, np.array([[1.0], [-0.5]]))
    np.testing.assert_allclose(state.sim.data.ctrl[:, 0], [0.35, 0.2], atol=1e-6)
    for _ in range(30):
        state, step = env.step(state, env.expert(state))
    np.testing.assert_allclose(state.sim.data.qpos, -0.5, atol=1e-2)
    np.testing.assert_allclose(step.obs["proprio"], [[-1.5, 0]] * 2, atol=0.05)
    assert state.with_arrays(state.to_arrays())._real.keys() == state._real.keys() != set()


def test_joint_targets_refuse_a_task_whose_action_does_more(cpu):
    class Remembers(Rail):
        def reset(self, key, model, data):
            return data, jnp.zeros(1)

        def control(self, model, data, memory, action):
            return action, action

    env = mjxsim.make(Remembers(), 1, rail(), real=True)
    with pytest.raises(UserError, match="joint_targets=false"):
        jax.eval_shape(lambda env: env.step(env.reset(jax.random.key(0))[0], np.zeros((1, 1))), env)
    with pytest.raises(UserError, match="all position servos"):
        mjxsim.make("cartpole", 1, real=mjxsim.Real(joint_targets=True))


def test_each_part_is_an_option_of_its_own():
    assert make_task("lift", ["action_delay=0.05"]).real == dataclasses.replace(OFF, action_delay=0.05)
    assert make_task("lift", ["camera_delay=0.1,0.2", "real=True"]).real == mjxsim.Real(camera_delay=(0.1, 0.2))
    assert make_task("cartpole", ["real=false"]).real is False
    for option in ("action_delay=50", "camera_delay=0.2,0.1", "rate=0", "real=maybe", "vary_servos=3"):
        with pytest.raises(UserError, match=option.partition("=")[0]):
            make_task("reach", [option])


def test_exposure_adapts_slowly():
    traits = jnp.array(camera.Traits(1, 1, 0, 0, brightness=0.5, adaptation=1, seconds=1, bias=0), jnp.float32)

    def film(grey, stops, is_first=False):
        frame, stops = camera.film(
            jax.random.key(0), traits, stops, render.Frame(color=jnp.full((4, 4, 3), grey)), is_first, 0.1
        )
        return float(frame.color.mean()), stops

    seen, stops = film(0.5, 1.0, is_first=True)
    assert seen == pytest.approx(0.5, abs=2e-3)
    for _ in range(10):
        seen, stops = film(0.3, stops)
    assert seen == pytest.approx(0.5 * 0.6 ** np.exp(-1), abs=3e-3)


def test_blur_spreads_a_point_by_its_deviation_and_white_balance_tints():
    point = render.Frame(color=jnp.zeros((5, 7, 3)).at[2, 3].set(0.5))
    blurred = np.asarray(render.effects.blur(point, 0.6).color)[..., 0] / 0.5
    assert blurred.sum() == pytest.approx(1)
    assert [blurred.sum(1) @ (np.arange(5) - 2) ** 2, blurred.sum(0) @ (np.arange(7) - 3) ** 2] == pytest.approx(
        [0.36] * 2
    )
    np.testing.assert_allclose(render.effects.white_balance(point, 1.2, 0.8).color[2, 3], [0.6, 0.5, 0.4])


@given(st.lists(st.floats(-3, 3, width=32), min_size=6, max_size=6))
def test_targets_are_the_same_in_jax_and_numpy_and_within_their_limits(numbers):
    joints = Joints([Joint("a", 0.1, -1, 1, 0.1, 0.4, (-1, 1)), Joint("b", 0.5, 0, 0.5, 0.1, 2, (1.5, -0.5), True)])
    arrays = np.float32(numbers).reshape(3, 2)
    targets = joints.next_targets(*arrays)
    np.testing.assert_allclose(joints.next_targets(*jnp.asarray(arrays)), targets, atol=1e-6)
    assert (joints.low <= targets).all() and (targets <= joints.high).all()
    np.testing.assert_allclose(joints.from_proprio(joints.proprio(targets, arrays[1])), (targets, arrays[1]), atol=1e-5)
    np.testing.assert_allclose(joints.units.to_lerobot(np.array([np.pi, 1.0])), [180, 25])
