"""Actors and critics. N is the size of a batch, and A that of an action."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient

from render.common.errors import UserError
from train.networks import memory
from train.networks.encoders import Encode, Encoder, Obs, Params, actor_inputs, critic_inputs, encode

Output = TypeVar("Output")

_HIDDEN = 128  # units in each hidden layer
_ACTOR_SCALE = 0.01  # of an actor's last layer, so that it begins with actions near zero
_INITIAL_LOG_STD = -0.7
_LOG_STD_RANGE = (-5, 2)
_INITIAL_ALPHA = 0.1  # the entropy temperature of SAC and its kin
_MAX_RETURN = 1000.0  # either way, that a distributional critic can predict
_MAX_DISCRETE_ACTION_SIZE = 6  # DQN scores all 3^A combinations


class Gaussian(NamedTuple):
    """Diagonal Gaussian over actions before tanh. Both arrays are (N, A)."""

    mean: jax.Array
    std: jax.Array


class Acting(NamedTuple):
    """What an on-policy actor gives."""

    mean: jax.Array  # (N, A)
    log_std: jax.Array  # (1, A)
    carry: jax.Array | None  # for the next step, if it is recurrent


class MLP(nn.Module):
    """Observation's features through two hidden layers, to (N, outputs). `last_scale` scales the last layer."""

    outputs: int
    last_scale: float
    encoder: Encode = encode

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        return _head(_features(self.encoder, obs), self.outputs, self.last_scale)


class RecurrentMLP(MLP):
    """An `MLP` that also sees a GRU's memory of the features. It returns the GRU's last carry too."""

    @nn.compact
    def __call__(self, obs: Obs) -> tuple[jax.Array, jax.Array]:  # type: ignore[override]
        features = self.encoder(memory.rows(memory.without_memory(obs), like=obs))
        features = memory.sequences(features, like=obs)
        carry, remembered = memory.GRU(name="GRU_0")(features, obs[memory.CARRY], obs[memory.FIRST])
        return _head(jnp.concatenate([features, remembered], axis=-1), self.outputs, self.last_scale), carry


class QNetwork(nn.Module):
    """Q-values (..., N) of actions (..., N, A), or with `atoms` the logits (..., N, atoms) of their distribution.

    Each observation is encoded once, however many actions it has.
    """

    encoder: Encode = encode
    atoms: int = 0

    @nn.compact
    def __call__(self, obs: Obs, action: jax.Array) -> jax.Array:
        x = nn.Dense(_HIDDEN, name="Dense_0")(_features(self.encoder, obs))
        x = x.reshape((1,) * (action.ndim - 2) + x.shape)
        x = nn.silu(x + nn.Dense(_HIDDEN, use_bias=False, name="Dense_1")(action))
        x = nn.Dense(_HIDDEN, name="Dense_2")(x)
        x = nn.silu(nn.LayerNorm(name="LayerNorm_0")(x))  # keeps the values bounded when data is reused many times
        x = nn.Dense(self.atoms or 1, kernel_init=nn.initializers.normal(0.01), name="Dense_3")(x)
        return x if self.atoms else x[..., 0]


class _SharedEncoder(nn.Module):
    encoder: Encode

    @nn.compact
    def __call__(self, obs: Obs) -> Obs:
        return {"features": self.encoder(obs)}


def _features(encoder: Encode, obs: Obs) -> jax.Array:
    """Encode all but the privileged state. A recurrent agent's critic, if it has none, sees the actor's carry."""
    if "privileged" in obs:
        return encode(obs)
    features = encoder(memory.without_memory(obs))
    if memory.CARRY in obs:
        return jnp.concatenate([features, obs[memory.CARRY]], axis=1)
    return features


def _head(x: jax.Array, outputs: int, last_scale: float) -> jax.Array:
    x = nn.silu(nn.Dense(_HIDDEN, kernel_init=nn.initializers.he_normal(), name="Dense_0")(x))
    x = nn.silu(nn.Dense(_HIDDEN, kernel_init=nn.initializers.he_normal(), name="Dense_1")(x))
    last_init = nn.initializers.variance_scaling(last_scale**2, "fan_in", "normal")
    return nn.Dense(outputs, kernel_init=last_init, name="Dense_2")(x)


class Agent(nn.Module):
    """On-policy learner's networks: a diagonal Gaussian policy, and a value function that shares nothing with it.

    If it is `recurrent`, observations hold the entries of `memory.with_memory`, and may be whole sequences.
    """

    action_size: int
    encoder: Encode = encode
    recurrent: bool = False

    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        """Return the module that serves as the actor or the critic."""
        return MLP(outputs, last_scale, self.encoder)

    def setup(self) -> None:
        # Flax names these modules after their attributes, so checkpoints depend on the attributes' names.
        if self.recurrent:
            self.actor: nn.Module = RecurrentMLP(self.action_size, _ACTOR_SCALE, self.encoder)
        else:
            self.actor = self.network(self.action_size, _ACTOR_SCALE)
        self.critic = self.network(1, 1.0)
        self.log_std = self.param("log_std", lambda _: jnp.full(self.action_size, _INITIAL_LOG_STD, jnp.float32))

    def act(self, obs: Obs) -> Acting:
        """Return the action's distribution, and the next carry."""
        if self.recurrent:
            mean, carry = self.actor(actor_inputs(obs))
        else:
            mean = self.actor(actor_inputs(obs))
            carry = None
        log_std = jnp.clip(self.log_std, *_LOG_STD_RANGE)
        return Acting(mean, jax.lax.expand_dims(log_std, range(mean.ndim - 1)), carry)

    def policy(self, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """Compute the mean (N, A) and the log standard deviation (1, A) of the action."""
        mean, log_std, _ = self.act(obs)
        return mean, log_std

    def value(self, obs: Obs) -> jax.Array:
        """Compute the state value, (N,)."""
        return memory.sequences(self.critic(memory.rows(critic_inputs(obs), like=obs))[:, 0], like=obs)

    def __call__(self, obs: Obs) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        return self.policy(obs), self.value(obs)

    @nn.nowrap
    def run(self, params: Params, method: Callable[["Agent", Obs], Output], obs: Obs) -> Output:
        """Call `apply`, with the method's own return type."""
        return cast(Output, self.apply(params, obs, method=method))


@dataclasses.dataclass(frozen=True)
class Nets:
    """Off-policy learner's networks.

    Attributes:
        action_size: A.
        critics: The size of the ensemble of Q networks. With none, the actor itself scores each of `choices`.
        actor: Gives a mean and a log standard deviation side by side, (N, 2 * A), or else those scores.
        critic: One Q network. The ensemble's parameters are stacked on a leading axis.
        state_value: Gives V(s), (N, 1), which only IQL trains.
        shared_encoder: If there is one, all the others begin with it. Only the critics' losses train it.
        atoms: The number of returns that a critic gives a probability to, or 0 if it predicts only their mean.
    """

    action_size: int
    critics: int
    actor: nn.Module
    critic: nn.Module
    state_value: nn.Module
    shared_encoder: nn.Module | None = None
    atoms: int = 0

    @classmethod
    def for_pixels(cls, action_size: int, critics: int, encoder: Encoder, atoms: int = 0) -> "Nets":
        """Make the networks that `mjxsim train` uses. `encoder.shared` is taken at its word."""
        if not critics and action_size > _MAX_DISCRETE_ACTION_SIZE:
            raise UserError(f"--algo dqn would have to score 3^{action_size} actions; use sac for this task")
        outputs = 2 * action_size if critics else 3**action_size
        own = encode if encoder.shared else encoder.trained
        return cls(
            action_size,
            critics,
            actor=MLP(outputs, _ACTOR_SCALE, own),
            critic=QNetwork(own, atoms),
            state_value=MLP(1, 0.1, own),
            shared_encoder=_SharedEncoder(encoder.trained) if encoder.shared else None,
            atoms=atoms,
        )

    @property
    def support(self) -> np.ndarray:
        """Returns (atoms,) of a distributional critic. They lie closest near zero, so rewards need no scaling."""
        limit = np.arcsinh(_MAX_RETURN)
        return np.sinh(np.linspace(-limit, limit, self.atoms, dtype=np.float32))

    @property
    def choices(self) -> np.ndarray:
        """Discrete actions, (3^A, A): every combination of -1, 0 and 1."""
        return np.array(list(itertools.product((-1, 0, 1), repeat=self.action_size)), np.float32)

    def init(self, key: jax.Array, obs: Obs) -> Params:
        """Initialise "actor" and, if there are critics, "critic", "value", "log_alpha" and any "shared"."""
        keys = jax.random.split(key, 3)
        shared = {}
        if self.shared_encoder is not None:
            obs, variables = self.shared_encoder.init_with_output(jax.random.fold_in(key, len(keys)), obs)
            shared["shared"] = variables.get("params", {})
        action = jnp.zeros((1, self.action_size))
        actor = self.actor.init(keys[0], actor_inputs(obs))
        if not self.critics:
            return {"actor": actor["params"]}
        one_obs = jax.tree.map(lambda x: x[:1], critic_inputs(obs))
        critic_keys = jax.random.split(keys[1], self.critics)
        critics = jax.vmap(lambda key: self.critic.init(key, one_obs, action))(critic_keys)
        return shared | {
            "actor": actor["params"],
            "critic": critics["params"],
            "value": self.state_value.init(keys[2], one_obs)["params"],
            "log_alpha": jnp.log(jnp.float32(_INITIAL_ALPHA)),
        }

    def actor_outputs(self, params: Params, obs: Obs) -> jax.Array:
        """Compute the actor's last layer. With no critics, that is the Q-value of each of `choices`."""
        return _apply(self.actor, params["actor"], actor_inputs(self._encoded(stop_gradient(params), obs)))

    def policy(self, params: Params, obs: Obs) -> Gaussian:
        """Compute the distribution of the action before tanh."""
        mean, log_std = jnp.split(self.actor_outputs(params, obs), 2, axis=1)
        return Gaussian(mean, jnp.exp(jnp.clip(log_std, *_LOG_STD_RANGE)))

    def greedy(self, params: Params, obs: Obs) -> jax.Array:
        """Choose the action without exploration, (N, A)."""
        if self.critics:
            return jnp.tanh(self.policy(params, obs).mean)
        return jnp.asarray(self.choices)[self.actor_outputs(params, obs).argmax(1)]

    def q(self, params: Params, obs: Obs, action: jax.Array, only: jax.Array | None = None) -> jax.Array:
        """Compute Q-values (critics, ..., N) of actions (..., N, A), by every critic or those in `only`."""
        outputs = self.critic_outputs(params, obs, action, only)
        return jax.nn.softmax(outputs) @ self.support if self.atoms else outputs

    def critic_outputs(self, params: Params, obs: Obs, action: jax.Array, only: jax.Array | None = None) -> jax.Array:
        """Compute what `q` does, but from distributional critics the logits (critics, ..., N, atoms)."""
        critics = params["critic"]
        if only is not None:
            critics = jax.tree.map(lambda x: x[only], critics)
        inputs = critic_inputs(self._encoded(params, obs))
        return jax.vmap(lambda one: _apply(self.critic, one, inputs, action))(critics)

    def value(self, params: Params, obs: Obs) -> jax.Array:
        """Compute the state value, (N,)."""
        return _apply(self.state_value, params["value"], critic_inputs(self._encoded(params, obs)))[:, 0]

    def _encoded(self, params: Params, obs: Obs) -> Obs:
        """Encode once. A loss asks for the same features several times, and XLA computes them once."""
        if self.shared_encoder is None:
            return obs
        return cast(Obs, self.shared_encoder.apply({"params": params["shared"]}, obs))


def _apply(module: nn.Module, params: Params, *inputs: Obs | jax.Array) -> jax.Array:
    return cast(jax.Array, module.apply({"params": params}, *inputs))
