"""The workload's tanh networks in Flax and in torch, with the same names for their layers."""

import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import torch

from train.networks import Agent, Obs

OBSERVATIONS, ACTIONS = 8, 4
_TRUNK, _HEAD = (128, 128, 128, 64), (128, 128)


class Tanh(nn.Module):
    """A trunk, then a head, which may take actions too. With no outputs, it is the trunk of DQN."""

    outputs: int

    @nn.compact
    def __call__(self, obs: Obs, action: Any = None) -> jax.Array:
        def layers(part: str, x: Any, sizes: tuple[int, ...]) -> Any:
            for i, size in enumerate(sizes):
                x = nn.Dense(size, name=f"{part}{i}")(jnp.tanh(x) if i else x)
            return x

        if not self.outputs:
            return layers("trunk", obs["proprio"], (*_TRUNK[:-1], ACTIONS))
        x = layers("trunk", obs["proprio"], _TRUNK)
        if action is None:
            return layers("head", x, (*_HEAD, self.outputs))
        x = jnp.concatenate([jnp.broadcast_to(x, (*action.shape[:-1], x.shape[1])), action], -1)
        return layers("head", x, (*_HEAD, self.outputs))[..., 0]


class TanhAgent(Agent):
    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        return Tanh(outputs)


class TorchTanh(torch.nn.Module):
    """`ending` turns the outputs into what TorchRL expects of the module."""

    def __init__(self, outputs: int, takes_action: bool = False, ending: str = "") -> None:
        super().__init__()
        self.ending, trunk = ending, (OBSERVATIONS, *(_TRUNK if outputs else (*_TRUNK[:-1], ACTIONS)))
        self.sizes = {"trunk": trunk, "head": (_TRUNK[-1] + ACTIONS * takes_action, *_HEAD, outputs) if outputs else ()}
        for part, sizes in self.sizes.items():
            for i, (before, after) in enumerate(itertools.pairwise(sizes)):
                self.add_module(f"{part}{i}", torch.nn.Linear(before, after))
        if ending == "gaussian":
            self.log_std = torch.nn.Parameter(torch.full((outputs,), -0.7))

    def forward(self, x: torch.Tensor, action: torch.Tensor | None = None) -> Any:
        for part, sizes in self.sizes.items():
            x = torch.cat([x, action], -1) if part == "head" and action is not None else x
            for i in range(len(sizes) - 1):
                x = getattr(self, f"{part}{i}")(x.tanh() if i else x)
        if self.ending == "gaussian":
            return x, self.log_std.exp().expand_as(x)
        if self.ending == "squashed":
            return x[..., :ACTIONS], x[..., ACTIONS:].clamp(-5, 2).exp()
        return x[..., :ACTIONS].tanh() if self.ending == "tanh" else x


def to_flax(params: Any, gradients: bool = False) -> dict[str, Any]:
    """A TorchRL loss's parameters of one network, or their gradients."""
    found: dict[str, Any] = {}
    for path, tensor in params.items(True, True):
        if not tensor.is_floating_point() or not tensor.numel():
            continue
        tensor = (torch.zeros_like(tensor) if tensor.grad is None else tensor.grad) if gradients else tensor
        array = tensor.detach().numpy().copy()
        if path[-1] == "log_std":
            found["log_std"] = array
        elif path[-1] in ("weight", "bias"):
            found.setdefault(path[-2], {}).update(
                {"bias": array} if path[-1] == "bias" else {"kernel": array.swapaxes(-1, -2)}
            )
    return found
