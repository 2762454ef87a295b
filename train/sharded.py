"""PPO's functions, compiled to run on every device that holds worlds."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as Spec

from mjxsim.physics import devices
from train.algorithms.ppo import PPO, Transition, log_prob
from train.gradients import Learner
from train.networks import Obs


class Sharded:
    """Worlds are split between devices, and each device holds a copy of the learner."""

    def __init__(self, ppo: PPO, worlds: int) -> None:
        self.ppo = ppo

        def policy(params: Any, obs: Obs) -> Any:
            return devices.spread(lambda obs, params: ppo.policy(params, obs), obs, shared=(params,))

        def update(learner: Learner, steps: list[Transition], key: jax.Array, axes: tuple[str, ...] = ()) -> Any:
            return ppo.update(learner, jax.tree.map(lambda *x: jnp.stack(x), *steps), key, axes)

        self.policy, self._update = jax.jit(policy), jax.jit(update)
        if (mesh := devices.mesh_for(worlds)) is not None:
            on_each, specs = functools.partial(update, axes=mesh.axis_names), (Spec(), Spec(*mesh.axis_names), Spec())
            self._update = jax.jit(jax.shard_map(on_each, mesh=mesh, in_specs=specs, out_specs=Spec(), check_vma=False))

    def act(self, params: Any, obs: Obs, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A random action, and its log-probability."""
        action = _sample(*(policy := self.policy(params, obs)), key)
        return action, _log_prob(*policy, action)

    def update(self, learner: Learner, steps: list[Transition], key: jax.Array) -> tuple[Learner, dict[str, Any]]:
        if self.ppo.config.true_on_policy:
            # Sums round alike only in the same program at the same batch shape, so use the rollout's.
            steps = [s._replace(recomputed=_log_prob(*self.policy(learner.params, s.obs), s.action)) for s in steps]
        return self._update(learner, steps, key)


@jax.jit
def _sample(mean: jax.Array, log_std: jax.Array, key: jax.Array) -> jax.Array:
    return mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape)


_log_prob = jax.jit(log_prob)
