"""The on-policy loop: collect a rollout, learn from it, and discard it."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.support import devices
from render.support.errors import UserError
from train.algorithms import ON_POLICY
from train.algorithms.gradients import MIN_CHUNK_ROWS, Learner, Stats
from train.algorithms.ppo import Transition, log_prob
from train.config import Config
from train.loops.base import Loop
from train.loops.programs import BY_STEP_AND_WORLD, REPLICATED, Program
from train.loops.rollout import Choice, Exploration, Worlds, unstack
from train.networks import Agent, ExportedActor, Obs, Params, critic_inputs

_UPDATE_IN_SPECS = (REPLICATED, BY_STEP_AND_WORLD, REPLICATED)  # the learner, the rollout and the key


class OnPolicy(Loop):
    """The loop of the learners in `ON_POLICY`."""

    def __init__(self, env: mjxsim.Env, config: Config, time_phases: bool = False) -> None:
        if config.teacher and type(env.task).expert is mjxsim.Task.expert:
            raise UserError(f"--teacher imitates the task's expert method, and {config.task} has none")
        # Without privileged state, the critic bootstraps from the last picture.
        self.needs_final_obs = "privileged" not in env.observation_spec
        super().__init__(env, config, time_phases)
        self._algorithm = ON_POLICY[config.algo](Agent(env.action_size), config)
        self._update = Program(self.update, config.worlds, _UPDATE_IN_SPECS, REPLICATED)

    def init(self, key: jax.Array, obs: Obs) -> Learner:
        return self._algorithm.init(key, obs)

    def greedy(self, params: Params, obs: Obs) -> jax.Array:
        mean, _ = self._policy(params, obs)
        return mean

    def actor(self, params: Params) -> ExportedActor:
        return ExportedActor(params["params"]["actor"], head="clip")

    def open(self, folder: Path) -> dict[str, np.ndarray]:
        rows = self.config.worlds * self.config.rollout  # each stored twice: as collected, and in the update
        chunk_rows = min(rows // self.config.minibatches, MIN_CHUNK_ROWS)
        self._require_memory(stored=2 * rows, in_gradient=chunk_rows, remedy="fewer --worlds")
        return {}

    def choose(self, params: Params, obs: Obs, key: jax.Array, exploration: Exploration) -> Choice:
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
            next_obs=critic_inputs(step.final_obs or step.info),  # the info holds the privileged state before a reset
            expert_action=env.expert(before.state) if self.config.teacher else None,
        )

    def update(self, learner: Learner, steps: Transition, key: jax.Array) -> tuple[Learner, Stats]:
        """The pure function that is compiled. Each device learns from its own worlds."""
        mesh = devices.mesh_for(self.config.worlds)
        if mesh is None:
            return self._algorithm.update(learner, steps, key, axes=())
        on_each = functools.partial(self._algorithm.update, axes=mesh.axis_names)
        sharded = jax.shard_map(on_each, mesh=mesh, in_specs=_UPDATE_IN_SPECS, out_specs=REPLICATED, check_vma=False)
        return sharded(learner, steps, key)

    def _exploration(self, iteration: int) -> Exploration:
        return Exploration(enabled=True)

    def _compile_update_soon(self, learner: Learner, experience: Transition, key: jax.Array) -> None:
        if self.config.true_on_policy:
            experience = experience._replace(recomputed_log_prob=experience.log_prob)
        self._update.compile_soon(learner, experience, self.replicate(key))

    def _learn(self, learner: Learner, experience: Transition, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        if self.config.true_on_policy:
            experience = experience._replace(recomputed_log_prob=self._recompute_log_probs(learner.params, experience))
        return self._update(learner, experience, self.replicate(key))

    def _recompute_log_probs(self, params: Params, steps: Transition) -> jax.Array:
        """Sums round alike only in the same program at the same batch shape, so this uses the rollout's programs."""
        log_probs = []
        for obs, action in devices.place(unstack((steps.obs, steps.action)), self.config.worlds):
            mean, log_std = self._policy(params, obs)
            log_probs.append(_log_prob(mean, log_std, action))
        return jnp.stack(log_probs)

    @functools.partial(jax.jit, static_argnums=0)
    def _policy(self, params: Params, obs: Obs) -> tuple[jax.Array, jax.Array]:
        return devices.spread(lambda obs, params: self._algorithm.policy(params, obs), obs, shared=(params,))


@jax.jit
def _sample(mean: jax.Array, log_std: jax.Array, key: jax.Array, exploring: bool) -> jax.Array:
    return jnp.where(exploring, mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape), mean)


_log_prob = jax.jit(log_prob)
