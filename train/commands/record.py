"""`mjxsim train record`: episodes of a policy or of the task's expert, for offline learning."""

import dataclasses
import hashlib
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.support import cli
from render.support.errors import UserError
from train.commands import overrides
from train.config import Config
from train.defaults import configure
from train.loops.build import prepare
from train.policy import load_policy
from train.replay import dataset, shards
from train.replay.transitions import rows_of
from train.runs import paths
from train.runs.folders import is_free, locked, write_json
from train.runs.identity import identity
from train.runs.run import Run

_STEPS_A_FILE = 32
_RECORDING = 1 << 29  # folded into the seed, so that no episode repeats one from training or scoring


def main(arguments: list[str]) -> None:
    parser = cli.Parser("mjxsim train record", "Save episodes of a run's policy or, with no run, of the task's expert.")
    parser.add_argument("run", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--episodes", type=cli.positive, default=256, help="at least this many (default: 256)")
    parser.add_argument("--noise", type=cli.finite, default=0.3, help="added to actions, as a deviation (default: 0.3)")
    overrides.add_flags(parser)
    parser.add_argument("--worlds", type=cli.positive)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.noise < 0:
        raise UserError(f"--noise must be 0 or more, not {options.noise}")
    if not is_free(options.out):
        raise UserError(f"--out {options.out} is not empty, and a recording is never overwritten; choose another")
    run = options.run and Run.open(options.run)
    config = run.config if run else configure({"task": options.task or Config.task})
    worlds = options.worlds or min(config.worlds, options.episodes)
    config = dataclasses.replace(overrides.applied(config, options), seed=options.seed, worlds=worlds)
    env, learner = prepare(config)
    if run:
        run.warn_if_changed(env, config)
    if not run and type(env.task).expert is mjxsim.Task.expert:
        raise UserError(f"{config.task} has no expert; train a policy, and give its run")
    params = run and load_policy(run, learner)[1]

    def act(state: mjxsim.EnvState, obs: Any) -> jax.Array:
        return learner.greedy(params, obs) if run else env.expert(state)

    with locked(options.out):
        found = _record(env, act, options.out, options.episodes, options.noise, config.seed)
        task, source = paths.brief({"task": config.task})["task"], run.folder.resolve().name if run else "expert"
        made_by = (task, list(config.option), identity(env), source, options.noise)
        about = dataset.Dataset(*made_by, config.worlds, **found)
        write_json(options.out / "dataset.json", {"format": dataset.FORMAT, **dataclasses.asdict(about)})
    print(f"wrote {about.episodes} episodes, {about.success_rate:.0%} successful, in {options.out}")


def _record(env: mjxsim.Env, act: Callable[..., Any], folder: Path, episodes: int, noise: float, seed: int) -> Any:
    reset, key = jax.random.split(jax.random.fold_in(jax.random.key(seed), _RECORDING))
    (state, obs), pending, digest = env.reset(reset), [], hashlib.sha256()
    # Each world owes as many episodes, or those that fail early would crowd out the rest.
    owed = np.full(env.sim.worlds, -(-episodes // env.sim.worlds))
    successes: list[bool] = []
    for count in itertools.count(1):
        action = act(state, obs)
        action = jnp.clip(action + noise * jax.random.normal(jax.random.fold_in(key, count), action.shape), -1, 1)
        after, step = env.step(state, action)
        pending.append(rows := jax.device_get(rows_of(env, state, obs, action, step)))
        state, obs = after, step.obs
        digest.update(rows["action"].tobytes() + rows["reward"].tobytes())
        ended = (rows["terminated"] | rows["truncated"]) & (owed > 0)
        successes, owed = [*successes, *rows["success"][ended]], owed - ended
        if (finished := not owed.any()) or len(pending) == _STEPS_A_FILE:
            shards.write(
                folder, (count - len(pending)) * len(action), jax.tree.map(lambda *x: np.concatenate(x), *pending)
            )
            pending.clear()
        if finished:
            break
    outcome = {"episodes": len(successes), "success_rate": float(np.mean(successes))}
    return outcome | {"rows": count * len(action), "digest": digest.hexdigest()}
