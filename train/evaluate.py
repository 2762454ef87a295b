"""Scoring a policy, acting on its mean: `mjxsim train eval`."""

import dataclasses
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from mjxsim.physics import devices
from render import cli
from train import overrides
from train.folders import write_json
from train.learners import prepare
from train.loop import Loop
from train.meters import EpisodeSteps, Timers
from train.rollout import Exploration, Rollout
from train.run import Run
from train.video import Poses

EPISODES = 128
_FRESH = 1 << 30  # folded into the seed, so that no episode repeats one from training


class Evaluation(NamedTuple):
    scores: dict[str, Any]  # as in eval.json
    poses: Poses  # of the first episodes, for a video


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim train eval", "Score a run's newest policy on fresh episodes.")
    parser.add_argument("run", type=Path)
    parser.add_argument("--episodes", type=cli.positive, default=EPISODES)
    parser.add_argument("--blind", action="store_true", help="show the policy black images")
    overrides.add_flags(parser)
    parser.add_argument("--no-lod", action="store_true", help="draw every splat and triangle")
    parser.add_argument("--json", type=cli.output_file, help="also write the scores here")
    options = parser.parse_args(arguments)
    run = Run.open(options.run)
    env, learner = prepare(config := overrides.applied(run.config, options))
    run.warn_if_changed(env, config)
    if options.no_lod:
        exact = {name: env.sim.camera(name, **own | {"lod": False}) for name, own in env._task.cameras.items()}
        env = dataclasses.replace(env, _renderers=exact)
    params = run.policy(env, learner)[1]
    report(evaluate(env, learner, params, run.config.seed, options.episodes, options.blind).scores, options.json)


def report(scores: dict[str, Any], path: Path | None) -> None:
    blind = ", blind" * scores["blind"]
    print(f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{blind}", flush=True)
    if path is not None:
        write_json(path, scores)


def _blinded(renderers: dict[str, Any]) -> dict[str, Any]:
    """Black frames, so that nothing which a task works out from them can show the scene."""
    return {name: jax.tree_util.Partial(_black, renderer) for name, renderer in renderers.items()}


def _black(renderer: Any, *world: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, renderer(*world))


def evaluate(env: mjxsim.Env, loop: Loop, params: Any, seed: int, episodes: int, blind: bool) -> Evaluation:
    """Score each world's first episode, so that short episodes count no more than long ones."""
    if blind:
        env = dataclasses.replace(env, _renderers=_blinded(env._renderers))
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
