"""On-policy loop: collect a rollout, learn from it, and discard it."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.common import devices
from render.common.errors import UserError
from train.algorithms import ON_POLICY
from train.algorithms.gradients import MIN_CHUNK_ROWS, Learner, Stats, zero_non_finite
from train.algorithms.ppo import Transition, log_prob
from train.config import Config
from train.loop.base import KEYPOINTS, Loop
from train.loop.programs import BY_STEP_AND_WORLD, REPLICATED, Program
from train.loop.rollout import Choice, Exploration, Worlds, unstack
from train.networks import Agent, Encoder, Obs, Params, critic_inputs
from train.networks.agents import Acting
from train.networks.inputs import fixed, learned

_UPDATE_IN_SPECS = (REPLICATED, BY_STEP_AND_WORLD, REPLICATED)  # the learner, the rollout and the key
_SHIFTING = 1 << 20  # folded into a step's key, so that shifts and actions draw other numbers


class OnPolicy(Loop):
    """Loop of the learners in `ON_POLICY`."""

    def __init__(
        self, envs: Sequence[mjxsim.Env], config: Config, time_phases: bool = False, encoder: Encoder = KEYPOINTS
    ) -> None:
        env = envs[0]
        if config.learner.teacher and type(env.task).expert is mjxsim.Task.expert:
            raise UserError(f"--teacher imitates the task's expert method, and {config.world.task} has none")
        # Without privileged state, the critic bootstraps from the last picture.
        self.needs_final_obs = "privileged" not in env.observation_spec
        recurrent = config.network.memory == "gru"
        mesh = devices.mesh_for(config.learner.worlds)
        if recurrent and mesh is not None and config.learner.worlds // mesh.size % config.learner.minibatches:
            each = f"the {config.learner.worlds // mesh.size} worlds on each of {mesh.size} devices"
            raise UserError(f"with --memory gru, --minibatches must divide {each}")
        super().__init__(envs, config, time_phases, encoder)
        self.networks = Agent(env.action_size, encoder.trained, recurrent)
        self._algorithm = ON_POLICY[config.learner.algo](self.networks, config.learner)
        self._update = Program(self.update, "the learner's update", config.learner.worlds, _UPDATE_IN_SPECS, REPLICATED)

    def _new_learner(self, key: jax.Array, seen: Obs) -> Learner:
        return self._algorithm.init(key, seen)

    def open(self, folder: Path) -> dict[str, np.ndarray]:
        rows = (
            self.config.learner.worlds * self.config.learner.rollout
        )  # each stored twice: as collected, and in the update
        chunk_rows = rows // self.config.learner.minibatches
        if self.config.network.memory == "none":
            chunk_rows = min(chunk_rows, MIN_CHUNK_ROWS)
        self._require_memory(stored=2 * rows, in_gradient=chunk_rows, remedy="fewer --worlds")
        return {}

    def choose(self, params: Params, worlds: Worlds, key: jax.Array, exploration: Exploration) -> Choice:
        seen = self._see_shifted(params, worlds, key, exploration.enabled)
        mean, log_std, carry = self._policy(params, seen)
        action = _sample(mean, log_std, key, exploration.enabled)
        return Choice(action, _log_prob(mean, log_std, action), seen, carry)

    def experience(
        self, env: mjxsim.Env, params: Params, before: Worlds, choice: Choice, step: mjxsim.Step
    ) -> Transition:
        assert choice.log_prob is not None and choice.seen is not None
        next_obs = critic_inputs(step.final_obs or step.info)  # the info holds the privileged state before a reset
        return Transition(
            obs=choice.seen,
            action=choice.action,
            log_prob=choice.log_prob,
            reward=step.reward,
            terminated=step.terminated,
            truncated=step.truncated,
            valid=~step.info["invalid"],
            next_obs=self.actor.see(params, next_obs, choice.carry, first=jnp.zeros_like(step.terminated)),
            expert_action=env.expert(before.state) if self.config.learner.teacher else None,
            raw_vectors=self.inputs.vectors(before.obs),
        )

    def update(self, learner: Learner, steps: Transition, key: jax.Array) -> tuple[Learner, Stats]:
        """Update the learner, as the pure function that is compiled. Each device learns from its own worlds."""
        vectors = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), zero_non_finite(steps.raw_vectors))
        untrained = self.inputs.track(learner.params, vectors)

        mesh = devices.mesh_for(self.config.learner.worlds)
        update = functools.partial(self._algorithm.update, axes=() if mesh is None else mesh.axis_names)
        if mesh is not None:
            update = jax.shard_map(update, mesh=mesh, in_specs=_UPDATE_IN_SPECS, out_specs=REPLICATED, check_vma=False)
        learner, stats = update(learner._replace(params=learned(learner.params)), steps, key)
        return learner._replace(params=learner.params | untrained), stats

    def _exploration(self, iteration: int) -> Exploration:
        return Exploration(enabled=True)

    def _compile_update_soon(self, learner: Learner, experience: Transition, key: jax.Array) -> None:
        if self.config.learner.true_on_policy:
            experience = experience._replace(recomputed_log_prob=experience.log_prob)
        self._update.compile_soon(learner, experience, self.replicate(key))

    def _learn(self, learner: Learner, experience: Transition, key: jax.Array, iteration: int) -> tuple[Learner, Stats]:
        if self.config.learner.true_on_policy:
            experience = experience._replace(recomputed_log_prob=self._recompute_log_probs(learner.params, experience))
        return self._update(learner, experience, self.replicate(key))

    def _recompute_log_probs(self, params: Params, steps: Transition) -> jax.Array:
        """Use the rollout's own programs, since sums round alike only in one program at one batch shape."""
        log_probs = []
        for obs, action in devices.place(unstack((steps.obs, steps.action)), self.config.learner.worlds):
            mean, log_std, _ = self._policy(params, obs)
            log_probs.append(_log_prob(mean, log_std, action))
        return jnp.stack(log_probs)

    @functools.partial(jax.jit, static_argnums=0)
    def _see_shifted(self, params: Params, worlds: Worlds, key: jax.Array, exploring: bool) -> Obs:
        """Shift. The policy acts on the shifted pictures that it will learn from, so that it stays on-policy."""
        obs = self.inputs.shrink(worlds.obs)
        if self.config.network.shift:
            shifted = self.inputs.shift(jax.random.fold_in(key, _SHIFTING), obs)
            obs = jax.tree.map(functools.partial(jnp.where, exploring), shifted, obs)

        def on_device(obs: Obs, carry: jax.Array | None, first: jax.Array, params: Params) -> Obs:
            return self.actor.see(params, obs, carry, first)

        return devices.spread(on_device, obs, worlds.carry, worlds.first, shared=(fixed(params),))

    @functools.partial(jax.jit, static_argnums=0)
    def _policy(self, params: Params, seen: Obs) -> Acting:
        def on_device(seen: Obs, params: Params) -> Acting:
            mean, log_std, carry = self._algorithm.agent.run(params, Agent.act, seen)
            return Acting(mean, jnp.broadcast_to(log_std, mean.shape), carry)

        return devices.spread(on_device, seen, shared=(learned(params),))


@jax.jit
def _sample(mean: jax.Array, log_std: jax.Array, key: jax.Array, exploring: bool) -> jax.Array:
    return jnp.where(exploring, mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape), mean)


_log_prob = jax.jit(log_prob)
