"""Actor: all that lies between an observation and an action. Training loops and `train.Policy` share it."""

import dataclasses

import jax
import jax.numpy as jnp

from train.networks import memory
from train.networks.agents import Agent, Nets
from train.networks.encoders import Obs, Params
from train.networks.inputs import Inputs, learned


@dataclasses.dataclass(frozen=True, eq=False)
class Actor:
    """Networks without their parameters.

    Attributes:
        observation_spec: The entries that it is given, for one world.
        inputs: What is done to those before the trained networks see them.
        networks: An on-policy learner's, or an off-policy one's.
    """

    observation_spec: dict[str, jax.ShapeDtypeStruct]
    inputs: Inputs
    networks: Agent | Nets

    @property
    def has_memory(self) -> bool:
        return isinstance(self.networks, Agent) and self.networks.recurrent

    def start_carry(self, worlds: int) -> jax.Array | None:
        """Make the memory of a policy that has seen nothing yet, or None if it has no memory."""
        return jnp.zeros((worlds, memory.SIZE), jnp.float32) if self.has_memory else None

    def see(self, params: Params, obs: Obs, carry: jax.Array | None, first: jax.Array) -> Obs:
        """Prepare an observation for the trained networks."""
        return memory.with_memory(self.inputs(params, obs), carry, first)

    def greedy(self, params: Params, seen: Obs) -> tuple[jax.Array, jax.Array | None]:
        """Choose each world's action without exploration, and the next carry, from what `see` gave."""
        if isinstance(self.networks, Nets):
            return self.networks.greedy(params, seen), None
        mean, _, carry = self.networks.run(learned(params), Agent.act, seen)
        return mean, carry
