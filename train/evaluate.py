"""Scoring a policy, acting on its mean: `mjxsim train eval`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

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
from train.run import Run

EPISODES = 128
_FRESH = 1 << 30  # folded into the seed, so that no episode repeats one from training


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
    report(evaluate(env, learner, params, run.config.seed, options.episodes, options.blind), options.json)


def report(scores: dict[str, Any], path: Path | None) -> None:
    blind = ", blind" * scores["blind"]
    print(f"success {scores['success_rate']:.1%} over {scores['episodes']} fresh episodes{blind}", flush=True)
    if path is not None:
        write_json(path, scores)


def episode(env: mjxsim.Env, learner: Loop, params: Any, seed: int, number: int) -> Iterator[Any]:
    """(state, step) for as long as an episode can last."""
    state, obs = env.reset(jax.random.fold_in(jax.random.key(seed), _FRESH + number))
    for _ in range(env._task.max_steps):
        before, (state, step) = state, env.step(state, learner.greedy(params, obs))
        obs = step.obs
        yield before, step


def _blinded(renderers: dict[str, Any]) -> dict[str, Any]:
    """Black frames, so that nothing which a task works out from them can show the scene."""
    return {name: jax.tree_util.Partial(_black, renderer) for name, renderer in renderers.items()}


def _black(renderer: Any, *world: Any) -> Any:
    return jax.tree.map(jnp.zeros_like, renderer(*world))


def evaluate(env: mjxsim.Env, learner: Loop, params: Any, seed: int, episodes: int, blind: bool) -> dict[str, Any]:
    """Score each world's first episode, so that short episodes count no more than long ones."""
    if blind:
        env = dataclasses.replace(env, _renderers=_blinded(env._renderers))
    worlds, rows = env.sim.worlds, []
    for batch in range(-(-episodes // worlds)):
        running, totals = np.ones(worlds, bool), np.zeros((4, worlds))
        for _, step in episode(env, learner, params, seed, batch):
            done, reward, info = devices.fetch((step.terminated | step.truncated, step.reward, step.info))
            totals += running * np.array([done * info["success"], reward, running, info["invalid"]])
            if not (running := running & ~done).any():
                break
        rows.append(totals)
    success, reward, length, invalid = np.concatenate(rows, 1)[:, :episodes]
    means = {"success_rate": success.mean(), "reward": reward.mean(), "episode_length": length.mean()}
    return {k: float(v) for k, v in means.items()} | dict(episodes=episodes, invalid=int(invalid.sum()), blind=blind)
