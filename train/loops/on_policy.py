"""The on-policy loop: collect a rollout, then update."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import mjxsim
from render.support import devices
from render.support.errors import UserError
from train.algorithms import ON_POLICY
from train.algorithms.gradients import FEWEST_ROWS, Learner
from train.algorithms.ppo import Transition, log_prob
from train.config import Config
from train.loops.base import Loop, Stats
from train.loops.programs import BY_STEP_AND_WORLD, WHOLE, Program
from train.loops.rollout import Choice, Exploration, Worlds, unstack
from train.networks import Agent, Obs, critic_inputs

_UPDATE_TAKES = (WHOLE, BY_STEP_AND_WORLD, WHOLE)


class OnPolicy(Loop):
    def __init__(self, env: mjxsim.Env, config: Config, time_phases: bool = False) -> None:
        if config.teacher and type(env.task).expert is mjxsim.Task.expert:
            raise UserError(f"--teacher imitates the task's expert method, and {config.task} has none")
        # Without privileged state, the critic bootstraps from the last picture.
        self.needs_final_obs = "privileged" not in env.observation_spec
        super().__init__(env, config, time_phases)
        self._algorithm = ON_POLICY[config.algo](Agent(env.action_size), config)
        self._update = Program(self.update, config.worlds, _UPDATE_TAKES, WHOLE)

    def init(self, key: jax.Array, obs: Obs) -> Learner:
        return self._algorithm.init(key, obs)

    def greedy(self, params: Any, obs: Obs) -> jax.Array:
        return self._policy(params, obs)[0]

    def actor(self, params: Any) -> tuple[Any, Any]:
        return params["params"]["actor"], "clip"

    def open(self, folder: Path) -> dict[str, Any]:
        rows = self.config.worlds * self.config.rollout  # each held twice: as collected, and in the update
        at_once = min(rows // self.config.minibatches, FEWEST_ROWS)
        self._require_memory(2 * rows, at_once, "fewer --worlds")
        return {}

    def choose(self, params: Any, obs: Obs, key: jax.Array, exploration: Exploration) -> Choice:
        mean, log_std = self._policy(params, obs)
        action = _sample(mean, log_std, key, exploration.enabled)
        return Choice(action, _log_prob(mean, log_std, action))

    def experience(self, env: mjxsim.Env, before: Worlds, choice: Choice, step: mjxsim.Step) -> Transition:
        assert choice.log_prob is not None
        return Transition(
            obs=before.obs,
            action=choice.action,
            log_prob=choice.log_prob,
            reward=step.reward,
            terminated=step.terminated,
            truncated=step.truncated,
            valid=~step.info["invalid"],
            next_obs=critic_inputs(step.final_obs or step.info),
            advice=env.expert(before.state) if self.config.teacher else None,
        )

    def update(self, learner: Learner, steps: Transition, key: jax.Array) -> tuple[Learner, Stats]:
        """The pure function that is compiled. Each device learns from its own worlds."""
        mesh = devices.mesh_for(self.config.worlds)
        if mesh is None:
            return self._algorithm.update(learner, steps, key, ())
        on_each = functools.partial(self._algorithm.update, axes=mesh.axis_names)
        sharded = jax.shard_map(on_each, mesh=mesh, in_specs=_UPDATE_TAKES, out_specs=WHOLE, check_vma=False)
        return sharded(learner, steps, key)

    def _exploration(self, iteration: int) -> Exploration:
        return Exploration(enabled=True)

    def _compile_update_soon(self, learner: Learner, experience: Transition, key: jax.Array) -> None:
        if self.config.true_on_policy:
            experience = experience._replace(recomputed=experience.log_prob)
        self._update.compile_soon(learner, experience, self.replicate(key))

    def _learn(self, learner: Learner, experience: Transition, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        if self.config.true_on_policy:
            experience = experience._replace(recomputed=self._recomputed(learner.params, experience))
        return self._update(learner, experience, self.replicate(key))

    def _recomputed(self, params: Any, steps: Transition) -> jax.Array:
        """Sums round alike only in the same program at the same batch shape, so this uses the rollout's."""
        each_step = devices.place(unstack((steps.obs, steps.action)), self.config.worlds)
        log_probs = [_log_prob(*self._policy(params, obs), action) for obs, action in each_step]
        return jnp.stack(log_probs)

    @functools.partial(jax.jit, static_argnums=0)
    def _policy(self, params: Any, obs: Obs) -> tuple[jax.Array, jax.Array]:
        return devices.spread(lambda obs, params: self._algorithm.policy(params, obs), obs, shared=(params,))


@jax.jit
def _sample(mean: jax.Array, log_std: jax.Array, key: jax.Array, exploring: bool) -> jax.Array:
    return jnp.where(exploring, mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape), mean)


_log_prob = jax.jit(log_prob)
