"""PPO step through the trainer's own loss and optimiser, with the problem's networks and constant rate."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from bench.ppo import problem
from train.algorithms.gradients import Learner
from train.algorithms.ppo import PPO, Sample
from train.config import LearnerConfig
from train.networks import Agent, Obs

_NETWORKS = ("actor", "critic")


class _ReluMLP(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, obs: Obs) -> jax.Array:
        x = obs["proprio"]
        for layer in range(problem.LAYERS - 1):
            x = nn.relu(nn.Dense(problem.HIDDEN, name=str(layer))(x))
        return nn.Dense(self.outputs, name=str(problem.LAYERS - 1))(x)


class _Agent(Agent):
    @nn.nowrap
    def network(self, outputs: int, last_scale: float) -> nn.Module:
        return _ReluMLP(outputs)


class _PPO(PPO):
    rate = problem.LEARNING_RATE


def build(clip: float = problem.CLIP) -> problem.Solver:
    ppo = _PPO(_Agent(problem.ACTIONS), LearnerConfig(clip=clip, entropy=problem.ENTROPY))
    data = jax.device_put(problem.data())
    batch = Sample(
        obs={"proprio": data.states},
        action=data.actions,
        log_prob=data.old_log_probs,
        advantage=data.advantages,
        target=data.returns,
        weight=jnp.ones(problem.BATCH),
    )
    init = jax.jit(lambda params: Learner(params, ppo.optimizer.init(params)))
    learner = init(_to_flax(problem.initial_weights()))
    descend = jax.jit(ppo.descend, donate_argnums=0)

    def step() -> float:
        nonlocal learner
        learner, stats = jax.block_until_ready(descend(learner, batch))
        return float(stats["loss"])

    return problem.Solver(step, weights=lambda: _from_flax(learner.params))


def _to_flax(weights: problem.Weights) -> PyTree:
    params: PyTree = {"log_std": weights["log_std"]}
    for network in _NETWORKS:
        params[network] = {
            str(layer): {"kernel": weights[f"{network}.{layer}.weight"].T, "bias": weights[f"{network}.{layer}.bias"]}
            for layer in range(problem.LAYERS)
        }
    return {"params": params}


def _from_flax(variables: PyTree) -> problem.Weights:
    params = jax.tree.map(np.array, variables["params"])
    layers = {f"{network}.{layer}": dense for network in _NETWORKS for layer, dense in params[network].items()}
    kernels = {f"{name}.weight": dense["kernel"].T for name, dense in layers.items()}
    biases = {f"{name}.bias": dense["bias"] for name, dense in layers.items()}
    return kernels | biases | {"log_std": params["log_std"]}
