"""Returns and advantages. Arrays are (time, worlds), and the discount `gamma` is a number or such an array."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array | np.ndarray


class Rewards(NamedTuple):
    """What returns are computed from."""

    reward: Array
    next_value: Array  # of the next state, before any reset
    terminated: Array  # the episode ended, and nothing more can be earned
    truncated: Array | bool  # the episode was cut short, so its return bootstraps from `next_value`


def td0(steps: Rewards, gamma: Array | float) -> jax.Array:
    """Compute one-step returns."""
    next_value = jnp.where(steps.terminated, 0, steps.next_value)
    return jnp.asarray(steps.reward + gamma * next_value)


def td_lambda(steps: Rewards, gamma: Array | float, lam: float) -> jax.Array:
    """Compute lambda-returns. Where no next step is known, the return bootstraps in full."""
    length = len(steps.reward)
    is_last = steps.truncated | (jnp.arange(length) == length - 1)[:, None]
    bootstrap_share = jnp.where(is_last, 1, 1 - lam)
    return _discounted_sums(td0(steps, gamma * bootstrap_share), gamma * lam, steps)


def td1(steps: Rewards, gamma: Array | float) -> jax.Array:
    """Compute Monte Carlo returns."""
    return td_lambda(steps, gamma, 1.0)


def gae(steps: Rewards, value: jax.Array, gamma: Array | float, lam: float) -> jax.Array:
    """Compute generalised advantage estimates (GAE)."""
    td_errors = td0(steps, gamma) - value
    return _discounted_sums(td_errors, gamma * lam, steps)


def _discounted_sums(terms: jax.Array, discount: Array | float, steps: Rewards) -> jax.Array:
    """Return each term, plus `discount` times the sum from the next step of its episode."""

    def step_back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        term, discount = step
        total = term + discount * later
        return total, total

    discounts = jnp.where(steps.terminated | steps.truncated, 0, discount)
    _, sums = jax.lax.scan(step_back, jnp.zeros_like(terms[0]), (terms, discounts), reverse=True)
    return sums
