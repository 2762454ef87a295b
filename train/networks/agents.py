"""Actors and critics. N is the size of a batch, and A that of an action."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from render.support.errors import UserError
from train.networks.encoders import Obs, actor_inputs, critic_inputs, encode

Params = dict[str, PyTree]  # nested by the names of modules, with arrays as leaves
ActionHead = Literal["clip", "tanh"] | np.ndarray
Output = TypeVar("Output")

_HIDDEN = 128  # units in each hidden layer
_ACTOR_SCALE = 0.01  # of an actor's last layer, so that it begins with actions near zero
_INITIAL_LOG_STD = -0.7
_LOG_STD_RANGE = (-5, 2)
_INITIAL_ALPHA = 0.1  # the entropy temperature of SAC and its kin
_MAX_DISCRETE_ACTION_SIZE = 6  # DQN scores all 3^A combinations


class Gaussian(NamedTuple):
    """A diagonal Gaussian over actions before tanh. Both arrays are (N, A)."""

    mean: jax.Array
    std: jax.Array


class ExportedActor(NamedTuple):
    """What export needs of an actor.

    Attributes:
        params: Those of its `MLP`.
        head: How the outputs become an action: "clip" them, take the "tanh" of their first half, or pick the row of
            this table (outputs, A) that scores best.
    """

    params: Params
    head: ActionHead


class MLP(nn.Module):
    """An observation's features through two hidden layers, to (N, outputs). `last_scale` scales the last layer."""

    outputs: int
    last_scale: float

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        x = encode(obs)
        x = nn.silu(nn.Dense(_HIDDEN, kernel_init=nn.initializers.he_normal(), name="Dense_0")(x))
        x = nn.silu(nn.Dense(_HIDDEN, kernel_init=nn.initializers.he_normal(), name="Dense_1")(x))
        last_init = nn.initializers.variance_scaling(self.last_scale**2, "fan_in", "normal")
        return nn.Dense(self.outputs, kernel_init=last_init, name="Dense_2")(x)


class QNetwork(nn.Module):
    """Q-values (..., N) of actions (..., N, A). Each observation is encoded once, however many actions it has."""

    @nn.compact
    def __call__(self, obs: Obs, action: jax.Array) -> jax.Array:
        x = nn.Dense(_HIDDEN, name="Dense_0")(encode(obs))
        x = x.reshape((1,) * (action.ndim - 2) + x.shape)
        x = nn.silu(x + nn.Dense(_HIDDEN, use_bias=False, name="Dense_1")(action))
        x = nn.Dense(_HIDDEN, name="Dense_2")(x)
        x = nn.silu(nn.LayerNorm(name="LayerNorm_0")(x))  # keeps the values bounded when data is reused many times
        return nn.Dense(1, kernel_init=nn.initializers.normal(0.01), name="Dense_3")(x)[..., 0]


class Agent(nn.Module):
    """An on-policy learner's networks: a diagonal Gaussian policy, and a value function that shares nothing with it."""

    action_size: int

    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        """The module that serves as the actor or the critic."""
        return MLP(outputs, last_scale)

    def setup(self) -> None:
        # Flax names these modules after their attributes, so checkpoints depend on the attributes' names.
        self.actor = self.network(self.action_size, _ACTOR_SCALE)
        self.critic = self.network(1, 1.0)
        self.log_std = self.param("log_std", lambda _: jnp.full(self.action_size, _INITIAL_LOG_STD, jnp.float32))

    def policy(self, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """The mean (N, A) and the log standard deviation (1, A) of the action."""
        return self.actor(actor_inputs(obs)), jnp.clip(self.log_std, *_LOG_STD_RANGE)[None]

    def value(self, obs: Obs) -> jax.Array:
        """The state value, (N,)."""
        return self.critic(critic_inputs(obs))[:, 0]

    def __call__(self, obs: Obs) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        return self.policy(obs), self.value(obs)

    @nn.nowrap
    def run(self, params: Params, method: Callable[["Agent", Obs], Output], obs: Obs) -> Output:
        """`apply`, with the method's own return type."""
        return cast(Output, self.apply(params, obs, method=method))


@dataclasses.dataclass(frozen=True)
class Nets:
    """An off-policy learner's networks.

    Attributes:
        action_size: A.
        critics: The size of the ensemble of Q networks. With none, the actor itself scores each of `choices`.
        actor: Gives a mean and a log standard deviation side by side, (N, 2 * A), or else those scores.
        critic: One Q network. The ensemble's parameters are stacked on a leading axis.
        state_value: Gives V(s), (N, 1), which only IQL trains.
    """

    action_size: int
    critics: int
    actor: nn.Module
    critic: nn.Module
    state_value: nn.Module

    @classmethod
    def for_pixels(cls, action_size: int, critics: int) -> "Nets":
        """The networks that `mjxsim train` uses."""
        if not critics and action_size > _MAX_DISCRETE_ACTION_SIZE:
            raise UserError(f"--algo dqn would have to score 3^{action_size} actions; use sac for this task")
        outputs = 2 * action_size if critics else 3**action_size
        return cls(action_size, critics, actor=MLP(outputs, _ACTOR_SCALE), critic=QNetwork(), state_value=MLP(1, 0.1))

    @property
    def choices(self) -> np.ndarray:
        """The discrete actions, (3^A, A): every combination of -1, 0 and 1."""
        return np.array(list(itertools.product((-1, 0, 1), repeat=self.action_size)), np.float32)

    def init(self, key: jax.Array, obs: Obs) -> Params:
        """Initial parameters: "actor" and, if there are critics, "critic", "value" and "log_alpha"."""
        keys = jax.random.split(key, 3)
        action = jnp.zeros((1, self.action_size))
        actor = self.actor.init(keys[0], actor_inputs(obs))
        if not self.critics:
            return {"actor": actor["params"]}
        one_obs = jax.tree.map(lambda x: x[:1], critic_inputs(obs))
        critic_keys = jax.random.split(keys[1], self.critics)
        critics = jax.vmap(lambda key: self.critic.init(key, one_obs, action))(critic_keys)
        return {
            "actor": actor["params"],
            "critic": critics["params"],
            "value": self.state_value.init(keys[2], one_obs)["params"],
            "log_alpha": jnp.log(jnp.float32(_INITIAL_ALPHA)),
        }

    def actor_outputs(self, params: Params, obs: Obs) -> jax.Array:
        """The actor's last layer. With no critics, that is the Q-value of each of `choices`."""
        return _apply(self.actor, params["actor"], actor_inputs(obs))

    def policy(self, params: Params, obs: Obs) -> Gaussian:
        """The distribution of the action before tanh."""
        mean, log_std = jnp.split(self.actor_outputs(params, obs), 2, axis=1)
        return Gaussian(mean, jnp.exp(jnp.clip(log_std, *_LOG_STD_RANGE)))

    def greedy(self, params: Params, obs: Obs) -> jax.Array:
        """The action without exploration, (N, A)."""
        if self.critics:
            return jnp.tanh(self.policy(params, obs).mean)
        return jnp.asarray(self.choices)[self.actor_outputs(params, obs).argmax(1)]

    def q(self, params: Params, obs: Obs, action: jax.Array, only: jax.Array | None = None) -> jax.Array:
        """Q-values (critics, ..., N) of actions (..., N, A), from every critic or those with the indices `only`."""
        critics = params["critic"]
        if only is not None:
            critics = jax.tree.map(lambda x: x[only], critics)
        return jax.vmap(lambda one: _apply(self.critic, one, critic_inputs(obs), action))(critics)

    def value(self, params: Params, obs: Obs) -> jax.Array:
        """The state value, (N,)."""
        return _apply(self.state_value, params["value"], critic_inputs(obs))[:, 0]


def _apply(module: nn.Module, params: Params, *inputs: Obs | jax.Array) -> jax.Array:
    return cast(jax.Array, module.apply({"params": params}, *inputs))
