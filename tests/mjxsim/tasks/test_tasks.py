"""The built-in tasks that have an arm."""

import jax
import numpy as np
import pytest

import mjxsim


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["tabletop", "kitchen"])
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
