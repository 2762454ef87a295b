"""Advantage actor-critic: PPO's update, with the plain policy gradient in place of the clipped one."""

from typing import Any

import jax

from train.algorithms.ppo import PPO, Sample, entropy, log_prob
from train.networks import Agent


class A2C(PPO):
    def loss(self, params: Any, batch: Sample) -> tuple[jax.Array, dict[str, Any]]:
        (mean, log_std), value = self.agent.run(params, Agent.__call__, batch.obs)
        terms = {
            "pg_loss": -log_prob(mean, log_std, batch.action) * batch.advantage,
            "value_loss": (value - batch.target) ** 2,
            "entropy": entropy(log_std),
        }
        stats = {name: (term * batch.weight).mean() for name, term in terms.items()}
        return stats["pg_loss"] + stats["value_loss"] - self.config.entropy * stats["entropy"], stats
