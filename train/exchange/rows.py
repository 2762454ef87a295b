"""Writing episodes as a recording for offline learning, which `train.replay.dataset` reads."""

import dataclasses
import hashlib
from pathlib import Path

import numpy as np

import mjxsim
from train.config import Config, is_pickled
from train.exchange.episodes import Episode
from train.replay import dataset, finals, shards
from train.replay.transitions import OBS_PREFIX
from train.runs.folders import write_json
from train.runs.identity import identity
from train.worlds import World


class Writer:
    """A new recording. Each episode is a file, and dataset.json is written after it, so it is whole at every moment.

    Args:
        folder: New or empty.
        config: What `env` was made from.
        env: The environment, which must give final observations.
        source: The name of who acts.
        noise: The standard deviation of what is added to the actions.

    Attributes:
        dataset: What dataset.json says.
    """

    def __init__(self, folder: Path, config: Config, env: mjxsim.Env, source: str, noise: float) -> None:
        self._folder = folder
        self._digest = hashlib.sha256()
        self.successes = 0
        world = World.of(config).stored_in(folder)
        self.dataset = dataset.Dataset(
            task=world.task,
            option=list(world.option),
            identity=identity(env, is_pickled(config.task)),
            source=source,
            noise=noise,
            worlds=1,
            rows=0,
            episodes=0,
            success_rate=0.0,
            digest="",
        )

    @property
    def episodes(self) -> int:
        return self.dataset.episodes

    def add(self, episode: Episode) -> None:
        rows = _rows(episode)
        self._digest.update(rows["action"].tobytes() + rows["reward"].tobytes())
        self.successes += bool(episode.info["success"])
        longer = dataclasses.replace(
            self.dataset,
            rows=self.dataset.rows + episode.length,
            episodes=self.episodes + 1,
            success_rate=self.successes / (self.episodes + 1),
            digest=self._digest.hexdigest(),
        )
        try:
            shards.write(self._folder, self.dataset.rows, rows)
            write_json(self._folder / "dataset.json", {"format": dataset.FORMAT, **vars(longer)})
        except BaseException:
            if not (self._folder / "dataset.json").exists():  # The file would stop a second try.
                shards.discard_from(self._folder, 0)
            raise
        self.dataset = longer


def _rows(episode: Episode) -> dict[str, np.ndarray]:
    steps = episode.steps
    age = np.arange(episode.length, dtype=np.int32)
    is_last = age == age[-1]
    timed_out = bool(episode.final_obs)
    rows = {name: column for name, column in steps.items() if name.startswith(OBS_PREFIX)}
    for column in list(rows):
        name = column.removeprefix(OBS_PREFIX)
        rows[finals.PREFIX + name] = np.broadcast_to(episode.final_obs.get(name, rows[column][-1]), rows[column].shape)
    return rows | {
        "action": steps["applied"],
        "reward": steps["reward"],
        "terminated": is_last & (not timed_out),
        "truncated": is_last & timed_out,
        "invalid": np.zeros_like(is_last),
        "success": steps["success"],
        "age": age,
    }
