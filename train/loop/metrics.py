"""Metrics for the log: timers, episode statistics and peak memory."""

import collections
import resource
import sys
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim

Array = jax.Array | np.ndarray
Result = TypeVar("Result")

_COUNTED_FLAGS = ("invalid", "overflow", "contact_overflow")  # entries of a step's info


class Timers:
    """Wall-clock time by phase.

    Attributes:
        totals: The seconds spent in each phase, but for its first call, which compiles.
    """

    def __init__(self) -> None:
        self.totals: dict[str, float] = {}
        self._since_report: dict[str, list[float]] = collections.defaultdict(list)

    def __call__(self, phase: str, function: Callable[..., Result], *arguments: object) -> Result:
        """Call the function, wait for its result on the device, and count the time towards `phase`."""
        began = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        seconds = time.perf_counter() - began
        self._since_report[phase].append(seconds)
        if phase in self.totals:
            self.totals[phase] += seconds
        else:
            self.totals[phase] = 0.0
        return result

    def report(self) -> dict[str, float]:
        """Return the log's columns for the calls since the last report."""
        calls = self._since_report
        self._since_report = collections.defaultdict(list)
        total = sum(sum(seconds) for seconds in calls.values())
        row = {"perf/rollout_time": total - sum(calls["update"])}
        for phase, seconds in calls.items():
            row[f"perf/{phase}_share"] = sum(seconds) / total
            row[f"timer/{phase}/median"] = float(np.median(seconds))
            row[f"timer/{phase}/max"] = max(seconds)
            row[f"timer/{phase}/n"] = float(len(seconds))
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
    info: dict[str, Array]  # the task's own scalars
    faults: dict[str, Array]  # by source: whether the step met a NaN or an infinity there


def count_step(totals: jax.Array, step: mjxsim.Step, faults: dict[str, jax.Array]) -> tuple[jax.Array, EpisodeSteps]:
    """Add a step, on the device, to `totals` (2, worlds): the reward and length of each world's episode so far."""
    totals = totals + jnp.stack([step.reward, jnp.ones_like(step.reward)])
    ended = step.terminated | step.truncated
    flags = {name: step.info.get(name, jnp.zeros_like(ended)) for name in _COUNTED_FLAGS}
    episodes = EpisodeSteps(
        reward=totals[0],
        length=totals[1],
        success=step.info["success"],
        ended=ended,
        truncated=step.truncated,
        info=dict(own_scalars(step.info)),
        faults=dict(faults),
        **flags,
    )
    return jnp.where(ended[None], 0, totals), episodes


def own_scalars(info: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Collect the entries of a step's info, at any depth, in which the task gives one number for each world."""
    own = {name: value for name, value in info.items() if name not in (*_COUNTED_FLAGS, "success", "privileged")}
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): value.reshape(-1).astype(jnp.float32)
        for path, value in jax.tree.leaves_with_path(own)
        if value.size == len(value)
    }


def summarise(episodes: EpisodeSteps) -> dict[str, float]:
    """Sum a rollout up in counts, and means over the episodes that ended in it. The means are absent if none did."""
    finished = episodes.ended & ~episodes.invalid
    at_the_end = {
        "rollout/reward": episodes.reward,
        "rollout/episode_length": episodes.length,
        "rollout/success_rate": episodes.success,
        "rollout/truncated_ratio": episodes.truncated,
        **{f"info/{name}": values for name, values in episodes.info.items()},
    }
    over_all_steps = {f"info_per_step/{name}": values for name, values in episodes.info.items()}
    row: dict[str, float] = {}
    for averaged, counted in ((at_the_end, finished), (over_all_steps, ~episodes.invalid)):
        if counted.any():
            row |= {name: float(np.mean(values[counted], dtype=float)) for name, values in averaged.items()}
    for name in _COUNTED_FLAGS:
        row[f"rollout/{name}"] = float(getattr(episodes, name).sum())
    row["rollout/episodes"] = int(finished.sum())
    return row


def memory_mib() -> float:
    """Measure the process's peak resident memory, which psutil reports only on Windows."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10  # macOS counts bytes, and Linux KiB
