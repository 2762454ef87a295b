"""Evaluation: the scores of a policy that acts greedily, on episodes that training never saw."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
import render
from render.support import devices
from render.support.waiting import waiting
from train.algorithms.gradients import Tree
from train.loops.base import Loop
from train.loops.meters import EpisodeSteps, Timers
from train.loops.rollout import Exploration, Rollout
from train.loops.video import Poses
from train.networks import Params

EPISODES = 128  # that are scored by default
_Z_95 = 1.959964  # standard deviations
_EVALUATION_STREAM = 1 << 30  # folded into the seed, so that no episode repeats one from training

Scores = dict[str, Any]  # as in eval.json


class Evaluation(NamedTuple):
    scores: Scores
    poses: Poses  # of the first episodes, for a video


class _FirstEpisodes(NamedTuple):
    last_steps: EpisodeSteps  # (worlds,)
    poses: Poses  # (time, worlds, ...), until every one of the episodes has ended


def evaluate(env: mjxsim.Env, loop: Loop, params: Params, seed: int, episodes: int, blind: bool) -> Evaluation:
    """Score each world's first episode after a reset, so that short episodes count no more than long ones.

    Args:
        env: The environment, which is reset as often as it takes to get enough episodes.
        loop: The loop that trained the policy.
        params: The learner's parameters.
        seed: Decides the episodes.
        episodes: The number to score.
        blind: Show the policy black frames, to find out how much it relies on its cameras.
    """
    if blind:
        env = _blinded(env)
    rollout = loop.rollout_in(env)
    batches = []
    for number in range(math.ceil(episodes / env.sim.worlds)):
        key = jax.random.fold_in(jax.random.key(seed), _EVALUATION_STREAM + number)
        with waiting(f"scoring, from episode {number * env.sim.worlds + 1} of {episodes}"):
            batches.append(_first_episodes(rollout, params, key, loop.config.rollout))
    last_steps = _concatenate([batch.last_steps for batch in batches])
    last_steps = jax.tree.map(lambda x: x[:episodes], last_steps)
    scores = {
        "success_rate": _mean(last_steps.success),
        "reward": _mean(last_steps.reward),
        "episode_length": _mean(last_steps.length),
        "episodes": episodes,
        "invalid": int(last_steps.invalid.sum()),
        "blind": blind,
        **{f"info/{name}": _mean(values[~last_steps.invalid]) for name, values in last_steps.info.items()},
    }
    return Evaluation(scores, batches[0].poses)


def success_line(scores: Scores) -> str:
    note = ", blind" if scores.get("blind") else ""
    return f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{note}"


def success_interval(rate: float, episodes: int) -> list[float]:
    """Wilson's 95% confidence interval, which holds for few episodes and for rates near 0 and 1."""
    prior = _Z_95**2 / episodes
    middle = (rate + prior / 2) / (1 + prior)
    half = math.sqrt(prior * (rate * (1 - rate) + prior / 4)) / (1 + prior)
    return [max(middle - half, 0.0), min(middle + half, 1.0)]


def _first_episodes(rollout: Rollout, params: Params, key: jax.Array, rollout_length: int) -> _FirstEpisodes:
    """Reset, and take rollouts until an episode has ended in every world."""
    worlds = rollout.reset(key)
    keys = jax.random.split(key, rollout_length)
    pieces = []
    ended = np.zeros(rollout.env.sim.worlds, bool)
    while not ended.all():
        worlds, steps = rollout(params, worlds, keys, Exploration(enabled=False), Timers())
        episodes, poses = devices.fetch((steps.episodes, steps.poses))
        pieces.append((episodes, poses))
        ended |= episodes.ended.any(0)
    episodes, poses = _concatenate(pieces)
    end_times = episodes.ended.argmax(0)
    return _FirstEpisodes(
        last_steps=jax.tree.map(lambda x: x[end_times, np.arange(len(end_times))], episodes),
        poses=jax.tree.map(lambda x: x[: end_times.max() + 1], poses),
    )


def _mean(values: np.ndarray) -> float | None:
    """None stands for what JSON cannot hold."""
    mean = float(np.mean(values, dtype=float)) if len(values) else math.nan
    return mean if math.isfinite(mean) else None


def _concatenate(trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *trees)


def _blinded(env: mjxsim.Env) -> mjxsim.Env:
    """The frames themselves are black, so that nothing which a task works out from them can show the scene."""
    cameras = {name: jax.tree_util.Partial(_black_frame, renderer) for name, renderer in env.cameras.items()}
    return env.replace(cameras=cameras)  # type: ignore[arg-type]


def _black_frame(
    renderer: render.Renderer, model: object, data: object, look: render.Look | None = None
) -> render.Frame:
    return jax.tree.map(jnp.zeros_like, renderer(model, data, look))
