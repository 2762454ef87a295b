"""The on-policy loop: collect a rollout, then update."""

from pathlib import Path
from typing import Any

import jax

import mjxsim
from train.algorithms import ON_POLICY
from train.algorithms.ppo import Transition
from train.config import Config
from train.gradients import FEWEST_ROWS, Learner
from train.loop import Loop, Progress
from train.meters import Episodes, Timers
from train.networks import Agent, Obs, critic_inputs
from train.sharded import Sharded


class OnPolicy(Loop):
    def __init__(self, env: mjxsim.Env, config: Config) -> None:
        if config.teacher and type(env._task).expert is mjxsim.Task.expert:
            raise ValueError(f"--teacher imitates the task's expert method, and {config.task} has none")
        super().__init__(env, config)
        self._sharded = Sharded(ON_POLICY[config.algo](Agent(env.action_size), config), config.worlds)

    def init(self, key: jax.Array, obs: Obs) -> Learner:
        return self._sharded.ppo.init(key, obs)

    def greedy(self, params: Any, obs: Obs) -> jax.Array:
        return self._sharded.policy(params, obs)[0]

    def actor(self, params: Any) -> tuple[Any, Any]:
        return params["params"]["actor"], "clip"

    def open(self, folder: Path) -> dict[str, Any]:
        rows = self.config.worlds * self.config.rollout  # each held twice: as collected, and stacked
        at_once = min(rows // self.config.minibatches, FEWEST_ROWS)
        self._require_memory(2 * rows, at_once, "fewer --worlds")
        return {}

    def _advance(self, progress: Progress, iteration: int, episodes: Episodes, timed: Timers) -> tuple[Progress, Any]:
        (learner, state, obs, totals), env, transitions = progress, self.env, []
        update_key, *keys = self._iteration_keys(iteration)
        for key in keys:
            action, log_prob = timed("policy", self._sharded.act, learner.params, obs, key)
            advice = env._advice(state) if self.config.teacher else None
            state, before_reset, step = timed("physics", env._act, state, action)
            state, step = timed("render", env._look, state, before_reset, step)
            # Without privileged state, the critic bootstraps from the last picture.
            last = critic_inputs(step.info) if "privileged" in obs else timed("render", env._final_obs, before_reset)
            outcome = (step.reward, step.terminated, step.truncated, ~step.info["invalid"], last)
            transitions.append(Transition(obs, action, log_prob, *outcome, advice))
            obs = step.obs
            episodes.add(step)
        learner, stats = timed("update", self._sharded.update, learner, transitions, update_key)
        return Progress(learner, state, obs, totals), stats
