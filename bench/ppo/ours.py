"""The step through the trainer's own loss and optimiser. Only the networks and a constant rate are the problem's."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from bench.ppo import problem
from train.algorithms.gradients import Learner
from train.algorithms.ppo import PPO, Sample
from train.config import Config
from train.networks import Agent, Obs


class _Relu(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        x = obs["proprio"]
        for layer in range(problem.LAYERS - 1):
            x = nn.relu(nn.Dense(128, name=str(layer))(x))
        return nn.Dense(self.outputs, name=str(problem.LAYERS - 1))(x)


class _Agent(Agent):
    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        return _Relu(outputs)


class _PPO(PPO):
    rate = problem.RATE


def build(clip: float = problem.CLIP) -> tuple[Callable[[], float], Callable[[], dict[str, Any]]]:
    ppo, weights = _PPO(_Agent(2), Config(clip=clip, entropy=problem.ENTROPY)), problem.weights()
    layers = [(network, str(layer)) for network in ("actor", "critic") for layer in range(problem.LAYERS)]
    params: dict[str, Any] = {"log_std": weights["log_std"], "actor": {}, "critic": {}}
    for net, layer in layers:
        params[net][layer] = {"kernel": weights[f"{net}.{layer}.weight"].T, "bias": weights[f"{net}.{layer}.bias"]}
    states, *rest = jax.device_put(problem.data())
    batch = Sample({"proprio": states}, *rest, jax.numpy.ones(problem.ROWS))  # type: ignore[call-arg]
    learner = jax.jit(lambda params: Learner(params, ppo.optimizer.init(params)))({"params": params})
    descend = jax.jit(ppo.descend, donate_argnums=0)

    def step() -> float:
        nonlocal learner
        learner, stats = jax.block_until_ready(descend(learner, batch))
        return float(stats["loss"])

    def tensors() -> dict[str, Any]:
        now = jax.tree.map(np.array, learner.params["params"])
        found = {f"{net}.{layer}.weight": now[net][layer]["kernel"].T for net, layer in layers}
        return (
            found
            | {f"{net}.{layer}.bias": now[net][layer]["bias"] for net, layer in layers}
            | {"log_std": now["log_std"]}
        )

    return step, tensors
