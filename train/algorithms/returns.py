"""Returns and advantages. Arrays are (time, worlds); `gamma` is a number, or such an array."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Rewards(NamedTuple):
    """`next_value` is of the state before any reset. Only a terminated episode does not bootstrap from it."""

    reward: Any
    next_value: Any
    terminated: Any
    truncated: Any


def _sum_back(terms: jax.Array, decay: Any, steps: Rewards) -> jax.Array:
    """Each term, plus `decay` times the sum from the next step of its episode."""

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        total = step[0] + step[1] * later
        return total, total

    carry_on = jnp.where(steps.terminated | steps.truncated, 0, decay)
    return jax.lax.scan(back, jnp.zeros_like(terms[0]), (terms, carry_on), reverse=True)[1]


def td0(steps: Rewards, gamma: Any) -> jax.Array:
    return steps.reward + gamma * jnp.where(steps.terminated, 0, steps.next_value)


def td_lambda(steps: Rewards, gamma: Any, lam: float) -> jax.Array:
    last = steps.truncated | (jnp.arange(len(steps.reward)) == len(steps.reward) - 1)[:, None]
    return _sum_back(td0(steps, gamma * jnp.where(last, 1, 1 - lam)), gamma * lam, steps)


def td1(steps: Rewards, gamma: Any) -> jax.Array:
    return td_lambda(steps, gamma, 1.0)


def gae(steps: Rewards, value: jax.Array, gamma: Any, lam: float) -> jax.Array:
    """Generalised advantage estimates."""
    return _sum_back(td0(steps, gamma) - value, gamma * lam, steps)
