"""Advantage actor-critic (A2C): PPO's update, with the plain policy gradient in place of the clipped one."""

import jax

from train.algorithms.gradients import Stats, weighted_means
from train.algorithms.ppo import PPO, Sample, entropy, log_prob
from train.networks import Agent, Params


class A2C(PPO):
    def loss(self, params: Params, batch: Sample) -> tuple[jax.Array, Stats]:
        (mean, log_std), value = self.agent.run(params, Agent.__call__, batch.obs)
        terms = {
            "pg_loss": -log_prob(mean, log_std, batch.action) * batch.advantage,
            "value_loss": (value - batch.target) ** 2,
            "entropy": entropy(log_std),
        }
        stats = weighted_means(terms, batch.weight)
        return stats["pg_loss"] + stats["value_loss"] - self.config.entropy * stats["entropy"], stats
