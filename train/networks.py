"""The actor and the critic. Images pass through matrix products on whole patches, which a CPU trains far faster
than convolutions."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

Obs = dict[str, jax.Array]
PATCH = 4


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


class Network(nn.Module):
    """Keypoints of each image and every other entry as it is, through two hidden layers."""

    outputs: int
    last_scale: float

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        entries = [obs[name] for name in sorted(obs)]
        x = jnp.concatenate(
            [Keypoints()(e) if is_image(e.shape[1:]) else e.reshape(len(e), -1) for e in entries], 1, jnp.float32
        )
        for _ in range(2):
            x = nn.silu(nn.Dense(128, kernel_init=nn.initializers.he_normal())(x))
        return nn.Dense(
            self.outputs, kernel_init=nn.initializers.variance_scaling(self.last_scale**2, "fan_in", "normal")
        )(x)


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
