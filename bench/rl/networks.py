"""Loss cases' tanh networks, in Flax and in torch, with the same names for their layers.

A network is a trunk and then a head, which may take actions too. With no outputs it is DQN's: a trunk alone, which ends
in a value for each action.
"""

import itertools
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import torch
from jaxtyping import PyTree
from tensordict import TensorDictBase

from train.networks import Agent, Obs

OBSERVATIONS = 8
ACTIONS = 4
_TRUNK = (128, 128, 128, 64)
_DQN_TRUNK = (128, 128, 128, ACTIONS)
_HEAD = (128, 128)

# What a torch network returns: its last layer as it is; a Gaussian's mean, with a learned scale; the mean and scale
# of a Gaussian that tanh will squash; or an action squashed by tanh.
Output = Literal["linear", "gaussian", "squashed", "tanh"]


class TanhMLP(nn.Module):
    """Network in Flax."""

    outputs: int

    @nn.compact
    def __call__(self, obs: Obs, action: jax.Array | None = None) -> jax.Array:
        def layers(part: str, x: jax.Array, sizes: tuple[int, ...]) -> jax.Array:
            for index, size in enumerate(sizes):
                if index > 0:
                    x = jnp.tanh(x)
                x = nn.Dense(size, name=f"{part}{index}")(x)
            return x

        if not self.outputs:
            return layers("trunk", obs["proprio"], _DQN_TRUNK)
        features = layers("trunk", obs["proprio"], _TRUNK)
        if action is None:
            return layers("head", features, (*_HEAD, self.outputs))
        features = jnp.broadcast_to(features, (*action.shape[:-1], features.shape[1]))
        return layers("head", jnp.concatenate([features, action], -1), (*_HEAD, self.outputs))[..., 0]


class TanhAgent(Agent):
    """On-policy actor and critic, made of `TanhMLP`s."""

    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        return TanhMLP(outputs)


class TorchTanhMLP(torch.nn.Module):
    """Network in torch."""

    def __init__(self, outputs: int, takes_action: bool = False, output: Output = "linear") -> None:
        super().__init__()
        self.output = output
        if outputs:
            head_inputs = _TRUNK[-1] + ACTIONS if takes_action else _TRUNK[-1]
            self.sizes = {"trunk": (OBSERVATIONS, *_TRUNK), "head": (head_inputs, *_HEAD, outputs)}
        else:
            self.sizes = {"trunk": (OBSERVATIONS, *_DQN_TRUNK)}
        for part, sizes in self.sizes.items():
            for index, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes)):
                self.add_module(f"{part}{index}", torch.nn.Linear(fan_in, fan_out))
        if output == "gaussian":
            self.log_std = torch.nn.Parameter(torch.full((outputs,), -0.7))

    def forward(
        self, x: torch.Tensor, action: torch.Tensor | None = None
    ) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
        for part, sizes in self.sizes.items():
            if part == "head" and action is not None:
                x = torch.cat([x, action], -1)
            for index in range(len(sizes) - 1):
                if index > 0:
                    x = x.tanh()
                x = getattr(self, f"{part}{index}")(x)
        if self.output == "gaussian":
            return x, self.log_std.exp().expand_as(x)
        if self.output == "squashed":
            return x[..., :ACTIONS], x[..., ACTIONS:].clamp(-5, 2).exp()
        if self.output == "tanh":
            return x[..., :ACTIONS].tanh()
        return x


def to_flax(params: TensorDictBase, gradients: bool = False) -> PyTree:
    """Return one network's parameters from a TorchRL loss, or their gradients, as `TanhMLP` names them."""
    tree: PyTree = {}
    for path, tensor in params.items(include_nested=True, leaves_only=True):
        if not tensor.is_floating_point() or not tensor.numel():
            continue
        if gradients:
            tensor = torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
        array = tensor.detach().numpy().copy()
        if path[-1] == "log_std":
            tree["log_std"] = array
        elif path[-1] == "bias":
            tree.setdefault(path[-2], {})["bias"] = array
        elif path[-1] == "weight":
            tree.setdefault(path[-2], {})["kernel"] = array.swapaxes(-1, -2)
    return tree
