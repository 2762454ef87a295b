"""The step in tinygrad, under its JIT."""

import math
from collections.abc import Callable
from typing import Any

from tinygrad import Context, Tensor, TinyJit, nn

from bench.ppo import problem


def build() -> tuple[Callable[[], float], Callable[[], dict[str, Any]]]:
    params = {name: Tensor(value, device="CPU").realize() for name, value in problem.weights().items()}
    states, actions, old, advantages, returns = (Tensor(x, device="CPU").realize() for x in problem.data())
    groups = [[p for name, p in params.items() if name.startswith("critic") == critic] for critic in (False, True)]
    optimizers = [nn.optim.Adam(group, problem.RATE) for group in groups]

    def network(name: str) -> Any:
        x = states
        for layer in range(problem.LAYERS):
            x = (x.relu() if layer else x).linear(params[f"{name}.{layer}.weight"].T, params[f"{name}.{layer}.bias"])
        return x

    @TinyJit
    def descend() -> Any:
        log_std = params["log_std"].clip(-5, 2)
        log_prob = (-0.5 * ((actions - network("actor")) / log_std.exp()).square() - log_std).sum(1)
        ratio = (log_prob - math.log(2 * math.pi) - old).exp()
        surrogate = (ratio * advantages).minimum(ratio.clip(1 - problem.CLIP, 1 + problem.CLIP) * advantages)
        entropy = log_std.sum() + math.log(2 * math.pi * math.e)
        loss = ((network("critic")[:, 0] - returns).square() - surrogate).mean() - problem.ENTROPY * entropy
        for optimizer in optimizers:
            optimizer.zero_grad()
        loss.backward()
        loss.realize(*(p.grad for p in params.values()))
        for optimizer, group in zip(optimizers, groups, strict=True):
            norm = Tensor.stack(*(p.grad.square().sum() for p in group)).sum().sqrt()
            scale = (problem.NORM / (norm + 1e-6)).minimum(1).realize()
            for p in group:
                p.grad = p.grad * scale
            optimizer.step()
        return loss

    def step() -> float:
        with Context(TRAINING=1):
            return descend().item()

    return step, lambda: {name: p.numpy().copy() for name, p in params.items()}
