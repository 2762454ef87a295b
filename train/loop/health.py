"""Noticing a run that cannot learn: NaNs and infinities, where they come from, and whether they persist."""

import collections
import math
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

import mjxsim
from render.common.errors import UserError
from train.algorithms.gradients import Stats
from train.loop.metrics import EpisodeSteps
from train.networks import Obs

_PATIENCE = 3  # iterations in a row that may be spoiled
_SPOILED_SHARE = 0.5  # of an iteration's steps
_SPOILED_EPISODES = 10  # for each world, that may end in a fault with no whole one between them
_HUGE_REWARD = 1e15  # beyond which the sum of a batch's squared returns may not fit a float32
_NO_ROOM_FOR_CONTACTS = (
    "the physics had no room for some contacts; raise nconmax, and njmax or memory, in the scene's <size>"
)


def require_room(contact_overflow: ArrayLike = False, overflow: ArrayLike = False) -> None:
    """Refuse steps in any of which the physics or a camera dropped something. The arguments are those flags."""
    if np.any(contact_overflow):
        raise UserError(_NO_ROOM_FOR_CONTACTS)
    if np.any(overflow):
        raise UserError("a camera ran out of room, so its pictures have holes; give it a larger `capacity`")


def find_faults(obs: Obs, action: jax.Array, diverged: jax.Array, step: mjxsim.Step) -> dict[str, jax.Array]:
    """Find the worlds (worlds,) that met each fault in a step, leaving out faults that follow from another."""

    def not_finite(entry: jax.Array) -> jax.Array:
        return ~jnp.isfinite(entry).reshape(len(entry), -1).all(1)

    floats = {name: entry for name, entry in obs.items() if jnp.issubdtype(entry.dtype, jnp.floating)}
    faults = {f"the task's observation {name!r} is not finite": not_finite(entry) for name, entry in floats.items()}
    explained = jnp.zeros_like(diverged)
    for fault in faults.values():
        explained |= fault
    in_order = {
        "the policy's action is not finite": not_finite(action),
        "the physics diverged, or the task's control gave a ctrl that is not finite": diverged,
        _NO_ROOM_FOR_CONTACTS: step.info["contact_overflow"],
        "the task's reward is not finite": step.info["invalid"],
    }
    for source, found in in_order.items():
        faults[source] = found & ~explained
        explained |= found
    faults[f"the task's reward is over {_HUGE_REWARD:.0e}, so its loss overflows"] = jnp.abs(step.reward) > _HUGE_REWARD
    return faults


class Health:
    """Warns at the first fault of each source, and stops a run in which one persists."""

    def __init__(self) -> None:
        self._warned: set[str] = set()
        self._spoiled_iterations: collections.Counter[str] = collections.Counter()  # in a row, by source
        self._spoiled_episodes = 0  # in a row

    def check(self, first_step: int, episodes: EpisodeSteps, stats: Stats) -> None:
        """Look at an iteration whose rollout began after `first_step` transitions.

        Raises:
            UserError: If the run cannot learn.
        """
        require_room(overflow=episodes.overflow)
        shares = {}
        for source, found in episodes.faults.items():
            shares[source] = float(found.mean())
            if found.any():
                self._warn(source, first_step + 1 + int(found.argmax()))
        last_step = first_step + episodes.ended.size
        broken = [name for name, value in sorted(stats.items()) if not math.isfinite(value)]
        learner = "the learner's losses or gradients are not finite; scale the reward or the observations down"
        shares[learner] = float(bool(broken))
        if broken:
            self._warn(learner, last_step, f" ({', '.join(broken)})")

        for source, share in shares.items():
            self._spoiled_iterations[source] = self._spoiled_iterations[source] + 1 if share >= _SPOILED_SHARE else 0
        persistent = [source for source in shares if self._spoiled_iterations[source] >= _PATIENCE]
        if persistent:
            raise _cannot_learn(last_step, f"for {_PATIENCE} iterations in a row, {persistent[0]}")

        if np.any(episodes.ended & ~episodes.invalid):
            self._spoiled_episodes = 0
        else:
            self._spoiled_episodes += int(episodes.invalid.sum())
        if self._spoiled_episodes >= _SPOILED_EPISODES * episodes.ended.shape[1]:
            commonest = max(episodes.faults, key=shares.__getitem__)
            raise _cannot_learn(last_step, f"in each of the last {self._spoiled_episodes} episodes, {commonest}")

    def _warn(self, source: str, step: int, detail: str = "") -> None:
        if source not in self._warned:
            self._warned.add(source)
            warnings.warn(f"at step {step}, {source}{detail}; the run will stop if this persists", stacklevel=1)


def _cannot_learn(step: int, cause: str) -> UserError:
    return UserError(f"stopped at step {step}, since the run cannot learn: {cause}")
