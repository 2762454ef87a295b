"""Actors and critics. Images pass through matrix products on whole patches, which a CPU trains far faster
than convolutions."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from render.support.errors import UserError

Obs = dict[str, jax.Array]
PATCH = 4
_MOST_DISCRETE = 6  # entries of an action, whose combinations DQN scores one by one


class Keypoints(nn.Module):
    """Where each of a few learned features lies in an image, as a softmax's expected x and y."""

    count: int = 16

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        image = image.reshape(*image.shape[:3], -1)
        image = jnp.pad(image, ((0, 0), (0, -image.shape[1] % PATCH), (0, -image.shape[2] % PATCH), (0, 0)))
        n, rows, columns = len(image), image.shape[1] // PATCH, image.shape[2] // PATCH
        patches = image.reshape(n, rows, PATCH, columns, -1).swapaxes(2, 3).reshape(n * rows * columns, -1)
        patches = patches / 255 if image.dtype == jnp.uint8 else patches.astype(jnp.float32)
        features = nn.relu(nn.Dense(32)(4 * patches - 2))
        heat = nn.Dense(self.count, use_bias=False, kernel_init=nn.initializers.normal(0.5))(features)
        attention = nn.softmax(heat.reshape(n, rows * columns, -1).swapaxes(1, 2), 2)
        return (attention.reshape(n * self.count, -1) @ keypoint_grid(rows, columns)).reshape(n, -1)


def keypoint_grid(rows: int, columns: int) -> np.ndarray:
    """(patches, 2): x and y, from -2 to 2."""
    return np.stack(np.meshgrid(np.linspace(-2, 2, columns), np.linspace(-2, 2, rows)), -1, dtype="f4").reshape(-1, 2)


def _features(obs: Obs) -> jax.Array:
    """Keypoints of each image, and every other entry as it is."""
    entries = [obs[name] for name in sorted(obs)]
    features = [Keypoints()(e) if is_image(e.shape[1:]) else e.reshape(len(e), -1) for e in entries]
    return jnp.concatenate(features, 1, jnp.float32)


class Network(nn.Module):
    """An observation through two hidden layers."""

    outputs: int
    last_scale: float

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        x = _features(obs)
        for _ in range(2):
            x = nn.silu(nn.Dense(128, kernel_init=nn.initializers.he_normal())(x))
        last = nn.initializers.variance_scaling(self.last_scale**2, "fan_in", "normal")
        return nn.Dense(self.outputs, kernel_init=last)(x)


class QNetwork(nn.Module):
    """The worth of actions (..., N, A) after N observations. Normalising keeps it sound when data is reused a lot."""

    @nn.compact
    def __call__(self, obs: Obs, action: jax.Array) -> jax.Array:
        seen = nn.Dense(128)(_features(obs))
        x = seen.reshape((1,) * (action.ndim - 2) + seen.shape) + nn.Dense(128, use_bias=False)(action)
        x = nn.silu(nn.LayerNorm()(nn.Dense(128)(nn.silu(x))))
        return nn.Dense(1, kernel_init=nn.initializers.normal(0.01))(x)[..., 0]


def is_image(shape: tuple[int, ...]) -> bool:
    """For one world's entry."""
    return len(shape) in (2, 3) and min(shape[:2]) >= 2 * PATCH


def actor_inputs(obs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in obs.items() if name != "privileged"}


def critic_inputs(obs: Obs) -> Obs:
    return {"privileged": obs["privileged"]} if "privileged" in obs else obs


class Agent(nn.Module):
    """A diagonal Gaussian policy, and a value function that shares nothing with it."""

    action_size: int

    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        return Network(outputs, last_scale)

    def setup(self) -> None:
        self.actor, self.critic = self.network(self.action_size, 0.01), self.network(1, 1.0)
        self.log_std = self.param("log_std", lambda _: jnp.full(self.action_size, -0.7, jnp.float32))

    def policy(self, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """Mean (N, A) and log standard deviation (1, A) of the action."""
        return self.actor(actor_inputs(obs)), jnp.clip(self.log_std, -5, 2)[None]

    def value(self, obs: Obs) -> jax.Array:
        return self.critic(critic_inputs(obs))[:, 0]

    def __call__(self, obs: Obs) -> tuple[Any, jax.Array]:
        return self.policy(obs), self.value(obs)

    @nn.nowrap
    def run(self, params: Any, method: Callable[..., Any], obs: Obs) -> Any:
        return self.apply(params, obs, method=method)


@dataclasses.dataclass(frozen=True)
class Nets:
    """An off-policy learner's networks. With no critics, the actor scores each of `choices`."""

    action_size: int
    critics: int
    actor: nn.Module
    critic: nn.Module
    valuer: nn.Module

    @classmethod
    def for_pixels(cls, action_size: int, critics: int) -> "Nets":
        if not critics and action_size > _MOST_DISCRETE:
            raise UserError(f"--algo dqn would have to score 3^{action_size} actions; use sac for this task")
        actor = Network(2 * action_size if critics else 3**action_size, 0.01)
        return cls(action_size, critics, actor, QNetwork(), Network(1, 0.1))

    @property
    def choices(self) -> np.ndarray:
        return np.array(list(itertools.product((-1, 0, 1), repeat=self.action_size)), np.float32)

    def init(self, key: jax.Array, obs: Obs) -> dict[str, Any]:
        keys, seen, action = jax.random.split(key, 3), critic_inputs(obs), jnp.zeros((1, self.action_size))
        params = {"actor": self.actor.init(keys[0], actor_inputs(obs))["params"]}
        if self.critics:
            seen = jax.tree.map(lambda x: x[:1], seen)
            critics = jax.vmap(lambda key: self.critic.init(key, seen, action))(jax.random.split(keys[1], self.critics))
            params |= {"critic": critics["params"], "value": self.valuer.init(keys[2], seen)["params"]}
            params |= {"log_alpha": jnp.log(jnp.float32(0.1))}
        return params

    def scores(self, params: Any, obs: Obs) -> Any:
        return self.actor.apply({"params": params["actor"]}, actor_inputs(obs))

    def policy(self, params: Any, obs: Obs) -> tuple[jax.Array, jax.Array]:
        """The mean and the standard deviation of the action before tanh."""
        loc, log_std = jnp.split(self.scores(params, obs), 2, 1)
        return loc, jnp.exp(jnp.clip(log_std, -5, 2))

    def greedy(self, params: Any, obs: Obs) -> jax.Array:
        if self.critics:
            return jnp.tanh(self.policy(params, obs)[0])
        return jnp.asarray(self.choices)[self.scores(params, obs).argmax(1)]

    def q(self, params: Any, obs: Obs, action: jax.Array, only: Any = None) -> Any:
        """(critics, ..., N), for all of them or those with the indices `only`."""
        critics = params["critic"] if only is None else jax.tree.map(lambda x: x[only], params["critic"])
        return jax.vmap(lambda own: self.critic.apply({"params": own}, critic_inputs(obs), action))(critics)

    def value(self, params: Any, obs: Obs) -> jax.Array:
        return jnp.asarray(self.valuer.apply({"params": params["value"]}, critic_inputs(obs)))[:, 0]
