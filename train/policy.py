"""Trained policies, as users call them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from render.common.errors import UserError
from train.networks import Obs, Params
from train.networks.actor import Actor


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Trained policy, from `Run.policy`. It is a pytree of its weights, and works inside your `jit` and `scan`."""

    _params: Params
    _actor: Actor = dataclasses.field(metadata={"static": True})

    def start(self, worlds: int) -> jax.Array | None:
        """Make the first carry: None, unless the policy has memory.

        Args:
            worlds: The size of the batches that will follow.
        """
        return self._actor.start_carry(worlds)

    def __call__(
        self, obs: Obs, carry: jax.Array | None = None, first: ArrayLike | None = None
    ) -> tuple[jax.Array, jax.Array | None]:
        """Choose each world's action, without exploration.

        Args:
            obs: A batch of observations, as an `Env` gives them. "privileged" is not needed, and is never read.
            carry: From `start` or the last call.
            first: (worlds,) bool, where an episode has just begun, so that the carry is forgotten. By default nowhere.

        Returns:
            The action (worlds, action_size) in [-1, 1], and the carry for the next call.
        """
        return _act(self, obs, carry, first)

    def _act(self, obs: Obs, carry: jax.Array | None, first: ArrayLike | None) -> tuple[jax.Array, jax.Array | None]:
        actor = self._actor
        obs = _checked(obs, actor.observation_spec)
        worlds = len(next(iter(obs.values())))
        if carry is None and actor.has_memory:
            raise UserError("this policy has memory, so give it a carry: policy(obs, policy.start(worlds), first)")
        first = jnp.zeros(worlds, bool) if first is None else jnp.asarray(first, bool)
        if first.shape != (worlds,):
            raise UserError(f"first must have the shape ({worlds},), not {first.shape}")
        action, carry = actor.greedy(self._params, actor.see(self._params, obs, carry, first))
        return jnp.clip(action, -1, 1), carry


_act = jax.jit(Policy._act)


def _checked(obs: Obs, spec: dict[str, jax.ShapeDtypeStruct]) -> Obs:
    """Return the entries of `spec`. An image of floats in place of bytes would be taken for another picture."""
    for name, wanted in spec.items():
        entry = obs.get(name)
        wrong_dtype = entry is not None and (entry.dtype == np.uint8) != (wanted.dtype == np.uint8)
        if entry is None or entry.shape[1:] != wanted.shape or wrong_dtype:
            found = "absent" if entry is None else f"{entry.dtype}{list(entry.shape)}"
            shape = ", ".join(["worlds", *map(str, wanted.shape)])
            raise UserError(f"the policy needs obs[{name!r}] as {wanted.dtype}[{shape}], and it is {found}")
    return {name: obs[name] for name in spec}
