"""The task "navigate" and its controller, against C MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest

import mjxsim
from mjxsim.keyframes import posed
from mjxsim.tasks import DifferentialDrive, Navigate
from render.common.errors import UserError
from render.scene.parts import geom_rgba

KEY = jax.random.key(0)
# It faces its body's y and the world's -x, its wheels' axes oppose each other, and its origin is not over the axle.
ODD_ROBOT = """
<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <default><joint armature="0.01"/></default>
  <worldbody>
    <geom type="plane" size="{half} {half} 1"/>
    <body pos="0 0 0.1" euler="0 0 90">
      <freejoint/>
      <geom type="box" size="0.1 0.15 0.02" mass="3"/>
      <geom size="0.02" pos="0 -0.13 -0.08" condim="1" priority="1"/>
      <camera name="head" pos="0 0.16 0.1" xyaxes="1 0 0 0 0 1"/>
      <body pos="-0.1 0.05 -0.04"><joint name="l" axis="1 0 0"/><geom size="0.06" pos="-0.05 0 0"/></body>
      <body pos="0.1 0.05 -0.04"><joint name="r" axis="-1 0 0"/><geom size="0.06" pos="0.05 0 0"/></body>
    </body>
  </worldbody>
  <actuator><velocity joint="r" kv="3" gear="2"/><{kind} joint="l" gear="2"/></actuator>
</mujoco>
"""


def odd_robot(half=2, kind='velocity kv="3"'):
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_string(ODD_ROBOT.format(half=half, kind=kind)))


def first_episodes(env, policy):
    """The last step's info of each world's first episode, and every state on the way."""
    state, _ = env.reset(KEY)
    ended = np.zeros(env.sim.worlds, bool)
    info = {}
    states = []
    while not ended.all():
        state, step = env.act(state, policy(state))
        info = {name: np.where(ended, info.get(name, 0), value) for name, value in step.info.items()}
        ended |= np.asarray(step.terminated | step.truncated)
        states.append((state, ended.copy()))
    return info, states


@pytest.fixture(scope="module")
def env(cpu):
    return mjxsim.make("navigate", 32)


def test_any_base_drives_as_it_is_told():
    scene = odd_robot()
    base = DifferentialDrive(scene.model, "l", "r")
    assert (base.describe()["wheel_radius"], base.describe()["track"]) == pytest.approx((0.06, 0.3), abs=1e-3)
    sim = mjxsim.Sim(scene, 1, 200, physics="mujoco")
    state = sim.reset(KEY)

    def only(state):
        return jax.tree.map(lambda x: x[0], state.data)

    assert np.cos(base.heading(only(state))) == pytest.approx(-1)
    state = sim.reset(KEY, qpos=base.place(only(state), np.array([1, -1, 0]), 0.5).qpos[None])
    np.testing.assert_allclose([*base.position(only(state)), base.heading(only(state))], [1, -1, 0.5], atol=1e-5)
    for _ in range(3):
        state = sim.step(state, base.drive(0.3, 0.5)[None])
    np.testing.assert_allclose(base.velocity(only(state)), [0.3, 0.5], rtol=0.02)
    arc = 0.3 / 0.5 * np.array([np.sin(2) - np.sin(0.5), np.cos(0.5) - np.cos(2)])
    np.testing.assert_allclose(
        [*base.position(only(state)), base.heading(only(state))], [*(arc + np.array([1, -1])), 2], atol=0.05
    )


@pytest.mark.slow
def test_the_expert_arrives_by_short_ways(env):
    info, _ = first_episodes(env, env.expert)
    assert info["success"].all() and not info["collided"].any()
    assert info["spl"].mean() > 0.85 and info["spl"].max() <= 1


@pytest.mark.slow
def test_no_touch_goes_unnoticed(env):
    info, states = first_episodes(env, lambda _: np.tile([1.0, 0.05], (32, 1)))
    assert info["collided"].mean() > 0.7 and (info["spl"][info["collided"] > 0] == 0).all()
    model = env.sim.scene.model
    data = posed(model, None)
    touches = 0
    for state, ended in states:
        for qpos, has_ended in zip(np.asarray(state.sim.data.qpos), ended, strict=True):
            data.qpos = qpos
            mujoco.mj_forward(model, data)
            touching = (data.contact.geom != model.geom("floor").id).all(1).any()
            touches += touching
            assert has_ended or not touching
    assert touches > 10


@pytest.mark.long
def test_a_scene_made_for_an_arm_gets_colliders_and_says_so(cpu):
    with pytest.warns(UserWarning) as said:
        env = mjxsim.make("navigate", 16, "tabletop")
    assert "mjxsim collide" in str(said[0].message) and "removes 'bottle', 'base'" in str(said[1].message)
    assert 6 < env.task.space._area < 7
    assert first_episodes(env, env.expert)[0]["success"].all()


@pytest.mark.long
def test_the_scenes_own_robot_can_be_driven(cpu):
    env = mjxsim.make(Navigate(wheels="l, r"), 8, odd_robot(kind='velocity kv="3" ctrlrange="-5 5"'))
    assert env.task.base.top_speed == pytest.approx(0.15, abs=1e-3) and env.dt == pytest.approx(0.83, abs=0.01)
    assert env.observation_spec["head"].shape == (32, 64, 3)
    assert first_episodes(env, env.expert)[0]["success"].all()


def test_the_post_is_red_whatever_the_scenes_default_colour():
    spec = mujoco.MjSpec.from_string('<mujoco><default><geom rgba="0 1 0 1"/></default></mujoco>')
    Navigate(wheels="l,r").edit_scene(spec)
    np.testing.assert_allclose(geom_rgba(spec.compile()), [[1, 0.05, 0.05, 1]])


def test_a_subclass_keeps_its_own_substeps():
    class Quick(Navigate):
        substeps = 20

    assert mjxsim.make(Quick(wheels="l,r"), 1, odd_robot(half=1), physics="mujoco").dt == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("wheels", "scene", "message"),
    [
        ("l,r", dict(half=0.2), "fits nowhere"),
        ("l,r", dict(half=0.45), "too little.*mjxsim align"),
        ("l,r", dict(kind="motor"), "'l' needs one <velocity> actuator"),
        ("l,l", {}, "two wheels on one axle"),
        ("l", {}, "left and the right"),
    ],
)
def test_refusals(wheels, scene, message):
    with pytest.raises(UserError, match=message):
        mjxsim.make(Navigate(wheels=wheels), 2, odd_robot(**scene))
