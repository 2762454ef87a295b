"""Encoders as users write them, for the slider task."""

import flax.linen as nn
import jax.numpy as jnp
from flax import nnx


class Linen(nn.Module):
    @nn.compact
    def __call__(self, obs):
        x = nn.Conv(8, (3, 3))(obs["top"] / 255 - 0.5)
        x = nn.relu(nn.BatchNorm(use_running_average=True)(x))
        x = nn.max_pool(jnp.pad(x, ((0, 0), (1, 1), (0, 0), (0, 0))), (2, 2), (2, 2))
        x = nn.LayerNorm()(nn.Dense(16)(x.reshape(len(x), -1)))
        return jnp.concatenate([x, obs["proprio"]], 1)


class Nnx(nnx.Module):
    def __init__(self, observation_spec, rngs):
        self.convolutions = nnx.List([nnx.Conv(observation_spec["top"].shape[2], 8, (4, 4), 2, rngs=rngs)])
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)
        self.linear = nnx.Linear(8 * 8 * 8, 16, rngs=rngs)

    def __call__(self, obs):
        x = nnx.gelu(self.norm(self.convolutions[0](obs["top"] / 255 - 0.5)))
        x = jnp.tanh(self.linear(self.dropout(x).reshape(x.shape[0], -1)))
        return jnp.concatenate([x, obs["proprio"]], 1)


class Maps(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Conv(8, (3, 3))(obs["top"] / 255)


class ForAnotherCamera(nn.Module):
    def __call__(self, obs):
        return obs["wrist"]


class WithArguments(nn.Module):
    width: int
