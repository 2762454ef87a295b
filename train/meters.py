"""Counting episodes and seconds between log rows."""

import collections
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import mjxsim
from mjxsim.physics import devices

_FLAGS = ("invalid", "overflow", "contact_overflow")  # of info, counted in each row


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


class Episodes:
    """Sums each world's episode, and keeps those that end."""

    @staticmethod
    def blank(worlds: int) -> np.ndarray:
        return np.zeros((2, worlds))

    def __init__(self, totals: np.ndarray) -> None:
        """`totals` are the reward and the length of each world's episode so far."""
        self.totals = totals.copy()
        self._reward, self._length = self.totals
        self._ended: list[np.ndarray] = []
        self._counts = {f"rollout/{name}": 0.0 for name in _FLAGS}

    def add(self, step: mjxsim.Step) -> None:
        reward, terminated, truncated, info = devices.fetch((step.reward, step.terminated, step.truncated, step.info))
        self._reward += reward
        self._length += 1
        done = terminated | truncated
        summaries = np.stack([self._reward, self._length, info["success"], truncated], 1)
        self._ended.extend(summaries[done & ~info["invalid"]])
        self._reward[done] = self._length[done] = 0
        for name in _FLAGS:
            self._counts[f"rollout/{name}"] += float(np.sum(info.get(name, 0)))

    def report(self) -> dict[str, float]:
        """Means over the episodes that ended; they are absent if none did."""
        names = ("reward", "episode_length", "success_rate", "truncated_ratio")
        means = zip(names, np.mean(self._ended, 0), strict=True) if self._ended else ()
        row = {f"rollout/{name}": float(mean) for name, mean in means}
        return row | self._counts | {"rollout/episodes": len(self._ended)}


def memory_mib() -> float:
    """The most that the process has held so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
