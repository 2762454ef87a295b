"""The step in torch."""

import math
from collections.abc import Callable
from typing import Any

import torch

from bench.ppo import problem


def build(compiled: bool = False) -> tuple[Callable[[], float], Callable[[], dict[str, Any]]]:
    torch.set_num_threads(1)
    params = {name: torch.tensor(value, requires_grad=True) for name, value in problem.weights().items()}
    states, actions, old, advantages, returns = map(torch.tensor, problem.data())
    groups = [[p for name, p in params.items() if name.startswith("critic") == critic] for critic in (False, True)]
    optimizers = [torch.optim.Adam(group, problem.RATE, fused=True) for group in groups]

    def network(name: str) -> torch.Tensor:
        x = states
        for layer in range(problem.LAYERS):
            weight, bias = params[f"{name}.{layer}.weight"], params[f"{name}.{layer}.bias"]
            x = torch.nn.functional.linear(x.relu_() if layer else x, weight, bias)
        return x

    def loss() -> torch.Tensor:
        log_std = params["log_std"].clamp(-5, 2)
        log_prob = (-0.5 * ((actions - network("actor")) / log_std.exp()) ** 2 - log_std).sum(1) - math.log(2 * math.pi)
        ratio = (log_prob - old).exp()
        surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - problem.CLIP, 1 + problem.CLIP) * advantages)
        entropy = log_std.sum() + math.log(2 * math.pi * math.e)
        return ((network("critic")[:, 0] - returns) ** 2 - surrogate).mean() - problem.ENTROPY * entropy

    total = torch.compile(loss) if compiled else loss

    def step() -> float:
        (value := total()).backward()
        for optimizer, group in zip(optimizers, groups, strict=True):
            torch.nn.utils.clip_grad_norm_(group, problem.NORM)
            optimizer.step()
            optimizer.zero_grad()
        return value.item()

    return step, lambda: {name: p.detach().numpy().copy() for name, p in params.items()}
