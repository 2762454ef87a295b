"""The compiled rollout, against the same steps taken one by one."""

import collections
import logging
import re
from unittest import mock

import jax
import numpy as np
import pytest
import slider
from commands import cli

import mjxsim
from bench.suites import startup
from bench.workload import Workload
from render.common import devices
from train.config import Config
from train.loop.episodes import episode_keys, play
from train.loop.metrics import Timers, summarise
from train.loop.on_policy import OnPolicy
from train.loop.rollout import Exploration, Rollout
from train.policy import Policy

CONFIG = Config.of(worlds=6, rollout=8, minibatches=2, epochs=1)


class Unprivileged(slider.Faulty):
    """Episodes end at all sorts of times, and the critic needs the last picture."""

    def __init__(self):
        super().__init__(fence=0.1)

    def observe(self, *arguments):
        return {name: x for name, x in super().observe(*arguments).items() if name != "privileged"}


@pytest.fixture(scope="module")
def loop(cpu):
    return OnPolicy([mjxsim.make(Unprivileged(), CONFIG.learner.worlds, slider.scene(), frame_stack=2)], CONFIG)


def test_a_rollout_is_what_env_step_gives(loop):
    env = mjxsim.make(Unprivileged(), CONFIG.learner.worlds, slider.scene(), frame_stack=2, final_obs=True)
    learner, (worlds,) = loop.start()
    state, obs = env.reset(loop._run_keys().worlds)
    rewards = [[] for _ in range(CONFIG.learner.worlds)]
    for iteration in range(2):
        keys = jax.random.split(jax.random.key(iteration), CONFIG.learner.rollout)
        worlds, steps = loop.rollout(learner.params, worlds, keys, Exploration(True), Timers())
        kept, episodes = jax.device_get((steps.experience, steps.episodes))
        ended = []
        for time in range(CONFIG.learner.rollout):
            np.testing.assert_allclose(kept.obs["top"][time], obs["top"], atol=1)
            state, step = env.step(state, kept.action[time])
            obs = step.obs
            np.testing.assert_allclose(kept.next_obs["top"][time], step.final_obs["top"], atol=1)
            np.testing.assert_allclose(kept.reward[time], step.reward, atol=1e-6)
            for world, own in enumerate(rewards):
                own.append(float(step.reward[world]))
                if step.terminated[world] or step.truncated[world]:
                    if not step.info["invalid"][world]:
                        ended.append((sum(own), len(own), step.info["success"][world], step.truncated[world]))
                    own.clear()
        row = summarise(episodes)
        means = [row[f"rollout/{name}"] for name in ("reward", "episode_length", "success_rate", "truncated_ratio")]
        np.testing.assert_allclose(means, np.mean(ended, 0), atol=1e-5)
        assert row["rollout/episodes"] == len(ended) and len({length for _, length, *_ in ended}) > 1


def test_an_iteration_fetches_once(loop, monkeypatch):
    progress = loop.iterate(loop.start(), 0, Timers())[0]
    fetches = []
    fetch = devices.fetch
    monkeypatch.setattr(devices, "fetch", lambda tree: fetches.append(tree) or fetch(tree))
    row = loop.iterate(progress, 1, Timers())[1]
    assert len(fetches) == 1 == row["timer/rollout/n"]
    assert all(leaf.size <= CONFIG.learner.rollout * CONFIG.learner.worlds for leaf in jax.tree.leaves(fetches))


def test_step_by_step_it_learns_the_same_times_each_phase_and_is_truly_on_policy(loop):
    stepwise = OnPolicy(loop.envs, CONFIG.replace(true_on_policy=True))
    start = loop.start()
    _, row = loop.iterate(start, 0, Timers())
    later, timed = stepwise.iterate(start, 0, Timers())
    for name in (name for name in row if name.startswith(("rollout/", "train/"))):
        assert timed[name] == pytest.approx(row[name], rel=1e-3, abs=1e-5), name
    assert timed["timer/physics/n"] == timed["timer/policy/n"] == CONFIG.learner.rollout
    assert sum(timed[f"perf/{phase}_share"] for phase in ("physics", "render", "policy", "update")) == pytest.approx(1)
    assert timed["train/train_rollout_logprob_abs_diff"] == 0

    keys = loop._iteration_keys(0)
    _, stale = stepwise.rollout(start.learner.params, start.scenes[0], keys.steps, Exploration(True), Timers())
    _, stats = stepwise._learn(later.learner, stale.experience, keys.update, 0)
    assert stats["train_rollout_kl"] > 0, "it is really recomputed"


def test_an_episode_is_its_numbers_on_the_mean_action_whichever_world_plays_it(loop):
    params = jax.tree.map(lambda x: x + 0.02, loop.start().learner.params)
    count = 3 * CONFIG.learner.worlds
    rollout = Rollout(loop.env, loop, length=1)  # so that some worlds take new numbers while others play on
    with mock.patch.object(rollout, "select", wraps=rollout.select) as select:
        episodes = {episode.number: episode for episode in play(rollout, params, 3, range(count))}
    assert sorted(episodes) == list(range(count)) and select.called

    state, obs = loop.env.reset(episode_keys(3, range(count)))
    running = np.ones(count, bool)
    for time in range(loop.env.task.max_steps):
        qpos = state.sim.data.qpos
        state, step = loop.env.step(state, Policy(params, loop.actor)(obs)[0])
        obs = step.obs
        assert [episodes[number].length > time for number in range(count)] == running.tolist()
        for number in np.flatnonzero(running):
            np.testing.assert_allclose(episodes[number].steps["sim/qpos"][time], qpos[number], atol=1e-5)
            assert episodes[number].steps["reward"][time] == pytest.approx(float(step.reward[number]), abs=1e-5)
        running &= ~np.asarray(step.terminated | step.truncated)
    assert not running.any()


@pytest.mark.slow
@pytest.mark.parametrize("physics", ["mjx", "mujoco"])
def test_training_scoring_and_the_video_compile_each_program_once(train, cpu, tmp_path, caplog, physics):
    flags = [*train.flags[:4], "--steps", 128, "--worlds", 8, "--physics", physics, "--out", tmp_path / "run"]
    with caplog.at_level(logging.DEBUG, "jax._src.dispatch"):
        cli("train", *flags)
    compiled = collections.Counter(re.findall(r"Finished XLA compilation of jit\((\w+)\)", caplog.text))
    assert [compiled[name] for name in ("reset", "init", "rollout", "update")] == [1] * 4
    assert not compiled.keys() & {"restart", "act", "observe", "_policy"}


@pytest.mark.long
def test_a_few_iterations_in_the_kitchen_through_the_cuda_kernels(gpu, data_dir):
    (row,) = startup.run(Workload(str(data_dir / "kitchen" / "scene.xml")), worlds=2, iterations=3)
    assert row["status"] == "pass" and row["steps"] >= 48 and row["first_iteration_s"] > 0
