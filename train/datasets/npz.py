"""Writing episodes as a recording for offline learning, which `train.replay.dataset` reads."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from render.common.files import write_json
from train.config import is_pickled
from train.datasets.recorder import Session
from train.loop.episodes import Episode
from train.replay import dataset, finals, shards
from train.replay.transitions import OBS_PREFIX
from train.runs.identity import identity
from train.world import stored_in


class NpzWriter:
    """New recording. Each episode is a file, and dataset.json is written after it, so it is whole at every moment."""

    needs_final_obs = True

    def __init__(self, folder: Path, session: Session) -> None:
        self._folder = folder
        self._digest = hashlib.sha256()
        self._successes = 0
        world = stored_in(session.world, folder)
        self.dataset = dataset.Dataset(
            task=world.task,
            option=list(world.option),
            identity=identity(session.env, is_pickled(world.task)),
            source=session.source,
            noise=session.noise,
            worlds=1,
            rows=0,
            episodes=0,
            success_rate=0.0,
            digest="",
        )

    def summary(self) -> dict[str, Any]:
        return dataclasses.asdict(self.dataset)

    @property
    def episodes(self) -> int:
        return self.dataset.episodes

    def add(self, episode: Episode) -> None:
        rows = _rows(episode)
        self._digest.update(rows["action"].tobytes() + rows["reward"].tobytes())
        self._successes += bool(episode.info["success"])
        longer = dataclasses.replace(
            self.dataset,
            rows=self.dataset.rows + episode.length,
            episodes=self.episodes + 1,
            success_rate=self._successes / (self.episodes + 1),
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


def open_writer(folder: Path, session: Session) -> NpzWriter:
    return NpzWriter(folder, session)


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
        "action": steps["applied"],  # A critic needs what was done, where imitation needs what was chosen.
        "reward": steps["reward"],
        "terminated": is_last & (not timed_out),
        "truncated": is_last & timed_out,
        "invalid": np.zeros_like(is_last),
        "success": steps["success"],
        "age": age,
    }
