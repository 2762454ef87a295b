"""Counting episodes and seconds between log rows."""

import collections
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim

_FLAGS = ("invalid", "overflow", "contact_overflow")  # of info, counted in each row

Array = jax.Array | np.ndarray


class Timers:
    def __init__(self) -> None:
        self._recent: dict[str, list[float]] = collections.defaultdict(list)
        # Without each phase's first call, which compiles.
        self.totals: dict[str, float] = collections.defaultdict(float)
        self._warm: set[str] = set()

    def __call__(self, phase: str, function: Callable[..., Any], *arguments: Any) -> Any:
        began = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        self._recent[phase].append(seconds := time.perf_counter() - began)
        self.totals[phase] += seconds * (phase in self._warm)
        self._warm.add(phase)
        return result

    def report(self) -> dict[str, float]:
        recent, self._recent = self._recent, collections.defaultdict(list)
        total = sum(map(sum, recent.values()))
        row = {"perf/rollout_time": total - sum(recent["update"])}
        for phase, seconds in recent.items():
            row[f"perf/{phase}_share"] = sum(seconds) / total
            row |= {
                f"timer/{phase}/{k}": float(f(seconds)) for k, f in (("median", np.median), ("max", max), ("n", len))
            }
        return row


class EpisodeSteps(NamedTuple):
    """How each world's episode stands after a step. Arrays are (worlds,), or in a rollout (time, worlds)."""

    reward: Array  # summed since the episode began
    length: Array
    success: Array
    ended: Array
    truncated: Array
    invalid: Array
    overflow: Array
    contact_overflow: Array


def count_step(totals: jax.Array, step: mjxsim.Step) -> tuple[jax.Array, EpisodeSteps]:
    """On the device, add a step to `totals` (2, worlds): the reward and the length of each world's episode so far."""
    totals = totals + jnp.stack([step.reward, jnp.ones_like(step.reward)])
    ended = step.terminated | step.truncated
    flags = {name: step.info.get(name, jnp.zeros_like(ended)) for name in _FLAGS}
    episodes = EpisodeSteps(totals[0], totals[1], step.info["success"], ended, step.truncated, **flags)
    return jnp.where(ended[None], 0, totals), episodes


def summarise(episodes: EpisodeSteps) -> dict[str, float]:
    """A rollout's counts, and means over the episodes that ended in it. The means are absent if none did."""
    finished = episodes.ended & ~episodes.invalid
    row = {}
    if finished.any():
        averaged = {
            "reward": episodes.reward,
            "episode_length": episodes.length,
            "success_rate": episodes.success,
            "truncated_ratio": episodes.truncated,
        }
        row = {f"rollout/{name}": float(np.mean(x[finished], dtype=float)) for name, x in averaged.items()}
    row |= {f"rollout/{name}": float(getattr(episodes, name).sum()) for name in _FLAGS}
    return row | {"rollout/episodes": int(finished.sum())}


def memory_mib() -> float:
    """The most that the process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
