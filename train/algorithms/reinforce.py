"""REINFORCE with a baseline: A2C's loss with no entropy bonus, on Monte Carlo returns."""

import jax

from train.algorithms.a2c import A2C
from train.algorithms.returns import Rewards, td1


class Reinforce(A2C):
    def advantage(self, rewards: Rewards, value: jax.Array) -> jax.Array:
        return td1(rewards, self.config.gamma) - value
