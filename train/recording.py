"""Recording episodes of a policy or of a task's expert, as a dataset for offline learning."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import mjxsim
from render.support.errors import noting
from render.support.waiting import waiting
from train.config import Config, is_pickled
from train.policy import Policy
from train.replay import dataset, shards
from train.replay.storage import Rows
from train.replay.transitions import rows_of
from train.runs import paths
from train.runs.folders import is_free, locked, write_json
from train.runs.identity import identity

_STEPS_PER_SHARD = 32
_RECORDING_STREAM = 1 << 29  # folded into the seed, so that no episode repeats one from training or scoring


def record(
    config: Config, env: mjxsim.Env, source: str, policy: Policy | None, folder: Path, episodes: int, noise: float
) -> dataset.Dataset:
    """Record episodes in `folder`, and return what its dataset.json says.

    Args:
        config: What `env` was made from, and the seed.
        env: The environment.
        source: The name of who acts.
        policy: Chooses the actions; with None, the task's expert does.
        folder: A new or empty folder.
        episodes: At least this many are recorded.
        noise: The standard deviation of the Gaussian noise that is added to each action.
    """
    # Each world owes as many episodes, or those that fail early would crowd out the rest.
    owed = np.full(env.sim.worlds, math.ceil(episodes / env.sim.worlds))
    successes: list[bool] = []
    digest = hashlib.sha256()
    unwritten: list[Rows] = []
    rows_written = 0
    with (
        locked(folder),
        noting(lambda: _what_is_left(folder)),
        waiting(f"compiling the task, and recording {episodes} episodes"),
    ):
        for rows in _transitions(env.replace(final_obs=True), policy, noise, config.seed):
            digest.update(rows["action"].tobytes() + rows["reward"].tobytes())
            counted = (rows["terminated"] | rows["truncated"]) & (owed > 0)
            successes.extend(rows["success"][counted])
            owed[counted] -= 1
            finished = not owed.any()

            unwritten.append(rows)
            if finished or len(unwritten) == _STEPS_PER_SHARD:
                shards.write(folder, rows_written, jax.tree.map(lambda *steps: np.concatenate(steps), *unwritten))
                rows_written += len(unwritten) * env.sim.worlds
                unwritten.clear()
            if finished:
                break

        recorded = dataset.Dataset(
            task=paths.brief({"task": config.task})["task"],
            option=list(config.option),
            identity=identity(env, is_pickled(config.task)),
            source=source,
            noise=noise,
            worlds=config.worlds,
            rows=rows_written,
            episodes=len(successes),
            success_rate=float(np.mean(successes)),
            digest=digest.hexdigest(),
        )
        write_json(folder / "dataset.json", {"format": dataset.FORMAT, **dataclasses.asdict(recorded)})
    return recorded


def _what_is_left(folder: Path) -> str:
    return "" if is_free(folder) else f"An unfinished recording cannot be used; delete {folder}, and record again"


def _transitions(env: mjxsim.Env, policy: Policy | None, noise: float, seed: int) -> Iterator[Rows]:
    """One row for each world, step after step without end."""
    reset_key, noise_key = jax.random.split(jax.random.fold_in(jax.random.key(seed), _RECORDING_STREAM))
    state, obs = env.reset(reset_key)
    carry = None if policy is None else policy.start(env.sim.worlds)
    for count in itertools.count(1):
        if policy is None:
            action = env.expert(state)
        else:
            action, carry = policy(obs, carry, first=state.steps == 0)
        action += noise * jax.random.normal(jax.random.fold_in(noise_key, count), action.shape)
        action = jnp.clip(action, -1, 1)
        next_state, step = env.step(state, action)
        yield jax.device_get(rows_of(env, state, obs, action, step))
        state = next_state
        obs = step.obs
