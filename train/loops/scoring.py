"""Scoring a policy, which acts on its mean."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.support import devices
from train.loops.base import Loop
from train.loops.meters import EpisodeSteps, Timers
from train.loops.rollout import Exploration, Rollout
from train.loops.video import Poses

EPISODES = 128
_FRESH = 1 << 30  # folded into the seed, so that no episode repeats one from training


class Evaluation(NamedTuple):
    scores: dict[str, Any]  # as in eval.json
    poses: Poses  # of the first episodes, for a video


def _blinded(renderers: dict[str, Any]) -> dict[str, Any]:
    """Black frames, so that nothing which a task works out from them can show the scene."""
    return {name: jax.tree_util.Partial(_black, renderer) for name, renderer in renderers.items()}


def _black(renderer: Any, *world: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, renderer(*world))


def evaluate(env: mjxsim.Env, loop: Loop, params: Any, seed: int, episodes: int, blind: bool) -> Evaluation:
    """Score each world's first episode, so that short episodes count no more than long ones."""
    if blind:
        env = env.replace(cameras=_blinded(env.cameras))
    rollout = loop.rollout_in(env)
    batches = [
        _first_episodes(rollout, params, jax.random.fold_in(jax.random.key(seed), _FRESH + number), loop.config.rollout)
        for number in range(math.ceil(episodes / env.sim.worlds))
    ]
    last = jax.tree.map(lambda *x: np.concatenate(x)[:episodes], *(last_steps for last_steps, _ in batches))
    means = {"success_rate": last.success, "reward": last.reward, "episode_length": last.length}
    scores = {name: float(np.mean(x, dtype=float)) for name, x in means.items()}
    scores |= {"episodes": episodes, "invalid": int(last.invalid.sum()), "blind": blind}
    return Evaluation(scores, poses=batches[0][1])


def _first_episodes(rollout: Rollout, params: Any, key: jax.Array, length: int) -> tuple[EpisodeSteps, Poses]:
    """The last step of each world's first episode, and the poses until all of those have ended."""
    worlds = rollout.reset(key)
    keys = jax.random.split(key, length)
    fetched = []
    ended = np.zeros(rollout.env.sim.worlds, bool)
    while not ended.all():
        worlds, steps = rollout(params, worlds, keys, Exploration(enabled=False), Timers())
        fetched.append(devices.fetch((steps.episodes, steps.poses)))
        ended |= fetched[-1][0].ended.any(0)
    episodes, poses = jax.tree.map(lambda *x: np.concatenate(x), *fetched)
    ends = episodes.ended.argmax(0)
    last_steps = jax.tree.map(lambda x: x[ends, np.arange(len(ends))], episodes)
    return last_steps, jax.tree.map(lambda x: x[: ends.max() + 1], poses)
