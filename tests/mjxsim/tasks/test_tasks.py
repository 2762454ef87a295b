"""The built-in tasks that have an arm."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from pictures import random_splats

import mjxsim
from render.common.names import names


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["tabletop", pytest.param("kitchen", marks=pytest.mark.long)])
@pytest.mark.parametrize(("task", "area"), [("reach", [0.25, 0.2]), ("lift", [0.15, 0.15])])
def test_the_expert_succeeds_and_the_actor_is_not_told_where_the_bottle_is(request, scene, task, area):
    if scene == "kitchen":
        scene = request.getfixturevalue("data_dir") / "kitchen" / "scene.xml"
    env = mjxsim.make(task, 64, scene, physics="mujoco")
    state, obs = env.reset(jax.random.key(0))
    bottle = np.asarray(state.sim.data.xpos)[:, env.sim.scene.model.body("bottle").id]
    assert (np.ptp(bottle, axis=0)[:2] > 0.96 * np.array(area)).all()
    assert np.ptp(obs["proprio"], axis=0).max() == 0
    assert len(np.unique(np.asarray(obs["wrist"]), axis=0)) == 64
    for _ in range(env.task.max_steps):
        state, step = env.step(state, env.expert(state))
    assert step.truncated.all() and step.info["success"].all()


def test_a_subclass_keeps_its_cameras_and_its_period(cpu):
    class Mine(mjxsim.tasks.Reach):
        cameras = {"front": dict(width=24, height=16), "wrist": dict(shadows=False)}  # noqa: RUF012
        substeps = 20

    env = mjxsim.make(Mine(size=8), 1, mjxsim.Scene(mjxsim.load_scene("tabletop").model, {}), physics="mujoco")
    assert [env.observation_spec[name].shape for name in ("wrist", "front")] == [(8, 8, 3), (16, 24, 3)]
    assert env.dt == pytest.approx(0.02)


class Blind:
    def prepare(self, scene):
        super().prepare(scene)
        self.cameras = {}


class Push(Blind, mjxsim.tasks.TableTask):
    """All that a user must write."""

    def evaluate(self, model, data, memory):
        distance = jnp.linalg.norm(self.to_goal(data))
        return -distance, False, {"success": distance < 0.05}, memory


@pytest.fixture(scope="module")
def bare_tabletop():
    return mjxsim.Scene.from_spec(mujoco.MjSpec.from_file(str(Path(mjxsim.__file__).parent / "scenes/tabletop.xml")))


@pytest.mark.parametrize("motion", ["pose", "joints"])
def test_an_action_moves_the_arm_as_its_description_says(bare_tabletop, motion):
    env = mjxsim.make(Push(motion=motion), 6, bare_tabletop, physics="mujoco")
    described = env.task.describe()
    state, obs = env.reset(jax.random.key(0))
    assert sum(len(part["index"]) for part in described["proprio"].values()) == obs["proprio"].shape[1]
    action = -0.3 * np.eye(6)
    for _ in range(8):
        before = np.asarray(state.sim.data.qpos, float)
        state, _ = env.step(state, action)

    model = bare_tabletop.model
    data = mujoco.MjData(model)
    for world in range(6):
        data.qpos = state.sim.data.qpos[world]
        mujoco.mj_differentiatePos(model, data.qvel, env.dt, before[world], data.qpos)  # the mean over the last step
        mujoco.mj_forward(model, data)
        twist = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_SITE, model.site("pinch").id, twist, 0)
        joints = np.concatenate([data.joint(name).qvel for name in described["arm"]["joints"]])
        measured = {"velocity": twist[3:], "spin": twist[:3], "joint_velocities": joints}
        for name, part in described["action"].items():
            np.testing.assert_allclose(measured[name] / part["scale"], action[world, part["index"]], atol=0.04)


@pytest.mark.slow
def test_the_expert_lifts_by_the_joints_too(bare_tabletop):
    class Task(Blind, mjxsim.tasks.Lift):
        max_steps = 60

    env = mjxsim.make(Task(motion="joints"), 8, bare_tabletop, physics="mujoco")
    state, _ = env.reset(jax.random.key(0))
    for _ in range(env.task.max_steps):
        state, step = env.step(state, env.expert(state))
    assert env.action_size == 7 and step.info["success"].all() and step.info["grasped"].all()


@pytest.mark.parametrize("scene", ["tabletop", pytest.param("kitchen", marks=pytest.mark.slow)])
def test_blocks_count_as_stacked_only_once_they_are_let_go(request, bare_tabletop, scene):
    class Task(Blind, mjxsim.tasks.Stack):
        pass

    source = bare_tabletop if scene == "tabletop" else request.getfixturevalue("data_dir") / "kitchen" / "scene.xml"
    env = mjxsim.make(Task(), 8, source, physics="mujoco")
    state, obs = env.reset(jax.random.key(0))
    assert np.ptp(obs["proprio"], axis=0).max() == 0
    stages = {
        "reach": (24, lambda to_red, to_top: [*(to_red / 0.05), -1]),
        "grasp": (6, lambda to_red, to_top: [0, 0, 0, 1]),
        "raise": (5, lambda to_red, to_top: [0, 0, 0.6, 0]),
        "carry": (9, lambda to_red, to_top: [*(to_top[:2] / 0.05), 0, 0]),
        "put down": (9, lambda to_red, to_top: [*(to_top / 0.05), 0]),
        "let go": (8, lambda to_red, to_top: [0, 0, 0, -1]),
    }
    ends = {}
    for stage, (steps, act) in stages.items():
        for _ in range(steps):
            privileged = np.asarray(obs["privileged"])
            state, step = env.step(state, np.array([act(0.1 * row[7:10], 0.04 * row[10:13]) for row in privileged]))
            obs = step.obs
        ends[stage] = step
    assert (np.diff([step.reward for step in ends.values()], axis=0) > 0).all()
    for flag, expected in {"grasped": "011110", "stacked": "000011", "success": "000001"}.items():
        assert "".join(f"{step.info[flag].mean():g}" for step in ends.values()) == expected, flag


def test_stack_clears_the_table_and_leaves_the_users_scene_alone(bare_tabletop):
    spec = bare_tabletop._new_spec()
    spec.body("bottle").add_site(name="label")
    far = spec.worldbody.add_body(name="far", pos=[0, 0.4, 0.8])
    far.add_freejoint()
    far.add_geom(size=[0.03, 0, 0], mass=1)
    scene = mjxsim.Scene.from_spec(spec, {"label": random_splats(4), "room": random_splats(4)})
    task = mjxsim.tasks.Stack()

    with pytest.warns(UserWarning, match="takes away the body 'bottle'"):
        edited = scene._edited(task.edit_scene)._edited(task.edit_scene)
    bodies = set(names(edited.model, "body"))
    assert bodies ^ set(names(scene.model, "body")) == {"bottle", "red_block", "blue_block"}
    assert list(edited.splats) == ["room"] and len(scene.splats) == 2
    assert edited.model.body("red_block").pos == pytest.approx([0.47, 0, 0.77])
    assert pickle.loads(pickle.dumps(scene)).model.nq == scene.model.nq

    spec.delete(spec.geom("table"))
    with pytest.raises(ValueError, match="under site 'pinch', and no fixed geom collides there"):
        mjxsim.make("stack", 1, mjxsim.Scene.from_spec(spec))
    with pytest.raises(ValueError, match="get the Scene from load_scene"):
        mjxsim.make("stack", 1, mjxsim.Scene(scene.model, {}))
