"""An episode's first state, and what a task may set in each step, against C MuJoCo."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxsim
from render.common.errors import UserError

ENGINES = ["mjx", "mujoco"]
SENSING = """<mujoco><worldbody><geom type="plane" size="1 1 1"/>
<body name="arm" pos="1 0 1"><joint name="hinge" axis="0 1 0"/><geom size="0.1" contype="0" conaffinity="0"/></body>
<body name="box" pos="0 0 0.0999"><freejoint/><geom type="box" size="0.1 0.1 0.1" mass="1"/></body></worldbody>
<sensor><jointpos joint="hinge"/><framequat objtype="xbody" objname="arm"/></sensor>
<actuator><motor joint="hinge"/></actuator></mujoco>"""
DRIVEN = """<mujoco><option gravity="0 0 0"/><default><geom contype="0" conaffinity="0"/></default><worldbody>
<body name="target" mocap="true" pos="0 0 1"/>
<body name="hand" pos="0 0 1"><freejoint/><geom size="0.1" mass="1"/></body>
<body name="cart"><joint name="rail" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
<equality><weld body1="target" body2="hand" active="false"/></equality>
<actuator><motor joint="rail"/></actuator></mujoco>"""


def scene(xml):
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(xml))


class Plain(mjxsim.Task):
    action_size, max_steps, substeps = 1, 2, 1

    def reset(self, key, model, data):
        return data.replace(qpos=data.qpos.at[0].set(0.7)), None

    def control(self, model, data, memory, action):
        return action, memory

    def observe(self, key, model, data, memory, frames):
        return {"proprio": data.qpos, "height": data.xpos[2]}

    def evaluate(self, model, data, memory):
        return 0.0, False, {"success": False}, memory


class Sensing(Plain):
    def observe(self, key, model, data, memory, frames):
        return {"proprio": data.sensordata, "force": mjxsim.contact_force(model, data, body1="box")}


class Compensating(Plain):
    def control(self, model, data, memory, action):
        return action + data.qfrc_bias[:1], memory


@pytest.mark.parametrize("physics", ENGINES)
def test_sensors_and_forces_are_those_of_the_first_state(physics):
    env = mjxsim.make(Sensing(), 1, scene(SENSING), physics=physics).replace(lean=True)
    model = env.sim.scene.model
    data = mujoco.MjData(model)
    data.qpos[0] = 0.7
    mujoco.mj_forward(model, data)
    state, first = env.reset(jax.random.key(0))
    for _ in range(2):
        state, step = env.step(state, jnp.zeros((1, 1)))
    assert step.truncated[0]
    for obs in (first, step.obs):
        np.testing.assert_allclose(obs["proprio"][0], data.sensordata, atol=1e-6)
        np.testing.assert_allclose(obs["force"][0, 2], data.qfrc_constraint[3], rtol=1e-3)
    state = env.sim.reset(jax.random.key(0), qpos=data.qpos[None])
    np.testing.assert_allclose(state.data.sensordata[0], data.sensordata, atol=1e-6)


@pytest.mark.parametrize(("task", "has_bias"), [(Plain, False), (Compensating, True)])
def test_a_lean_env_leaves_out_only_what_the_task_never_reads(task, has_bias):
    env = mjxsim.make(task(), 1, scene(SENSING), physics="mujoco")
    whole, obs = env.reset(jax.random.key(0))
    lean, lean_obs = env.replace(lean=True).reset(jax.random.key(0))
    assert whole.sim.data.sensordata.any() and not lean.sim.data.sensordata.any()
    np.testing.assert_array_equal(lean.sim.data.qfrc_bias, whole.sim.data.qfrc_bias * has_bias)
    jax.tree.map(np.testing.assert_array_equal, obs, lean_obs)


@pytest.mark.parametrize("physics", ENGINES)
def test_a_picture_can_be_differentiated_through_a_reset(physics):
    sim = mjxsim.Sim(scene(SENSING), 1, physics=physics)
    qpos = jnp.asarray(sim.scene.model.qpos0, jnp.float32)[None]
    slope = jax.grad(lambda qpos: sim.reset(jax.random.key(0), qpos=qpos).data.geom_xpos[0, 2, 2])(qpos)
    assert slope[0, 3] == 1


@pytest.mark.parametrize("physics", ENGINES)
def test_a_task_moves_a_mocap_target_and_pushes_a_body(physics):
    class Driven(mjxsim.Task):
        action_size, max_steps, substeps = 1, 3, 50
        evaluate = Plain.evaluate

        def control(self, model, data, memory, action):
            return data.replace(
                ctrl=action,
                mocap_pos=data.mocap_pos.at[0, 0].add(0.1),
                xfrc_applied=data.xfrc_applied.at[3, 0].set(2),
                eq_active=jnp.ones(1, bool),
            ), memory

    env = mjxsim.make(Driven(), 1, scene(DRIVEN), physics=physics)
    model = env.sim.scene.model
    data = mujoco.MjData(model)
    data.ctrl, data.xfrc_applied[3, 0], data.eq_active = 0.5, 2, 1
    state, _ = env.reset(jax.random.key(0))
    for _ in range(2):
        state, _ = env.step(state, np.full((1, 1), 0.5))
        data.mocap_pos[0, 0] += 0.1
        mujoco.mj_step(model, data, 50)
        np.testing.assert_allclose(state.sim.data.qpos[0], data.qpos, atol=1e-5)
    assert data.qpos[0] > 0.15 and data.qvel[-1] == pytest.approx(0.5)
    state, _ = env.step(state, np.zeros((1, 1)))
    assert not state.sim.data.xfrc_applied.any() and state.sim.data.mocap_pos[0, 0, 0] == 0


def test_a_control_of_the_wrong_shape_is_named():
    class Wrong(Plain):
        def control(self, model, data, memory, action):
            return data.replace(xfrc_applied=jnp.zeros(6)), memory

    env = mjxsim.make(Wrong(), 1, scene(SENSING), physics="mujoco")
    with pytest.raises(UserError, match=r"Wrong.control must return xfrc_applied of shape \(3, 6\)"):
        env.act(env.reset(jax.random.key(0))[0], np.zeros((1, 1)))
