"""best.npz: the parameters with which training episodes went best, by success rate and then by reward."""

import json
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from render.common.files import drafted
from train.runs.logs import Row
from train.runs.schema import Checkpoint, Manifest

Score = tuple[float, float]  # the success rate, and the mean reward of an episode

_FILE = "best.npz"
_EPISODES = 64  # that a score is the mean of, at least


def recent_score(rows: Sequence[Row]) -> Score | None:
    """Compute the score of the latest episodes, if enough have ended and the last row has some of them."""
    episodes = 0
    sums = np.zeros(2)
    for row in reversed(rows):
        means = [row.get("rollout/success_rate"), row.get("rollout/reward")]
        if None not in means:
            episodes += row["rollout/episodes"]
            sums += row["rollout/episodes"] * np.array(means)
        if episodes == 0:
            return None
        if episodes >= _EPISODES:
            success_rate, reward = (sums / episodes).tolist()
            return success_rate, reward
    return None


def save(folder: Path, checkpoint: Checkpoint, score: Score) -> None:
    """Write a checkpoint that holds only parameters, on the host."""
    about = {"step": checkpoint.step, "score": score, "manifest": checkpoint.manifest.to_json()}
    with drafted(folder / _FILE) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, about=json.dumps(about), **checkpoint.arrays)


def load(folder: Path) -> Checkpoint | None:
    """Load the stored checkpoint, if there is a whole one."""
    stored = _read(folder)
    return None if stored is None else stored[0]


def stored_score(folder: Path) -> Score | None:
    stored = _read(folder)
    return None if stored is None else stored[1]


def _read(folder: Path) -> tuple[Checkpoint, Score] | None:
    path = folder / _FILE
    if not path.exists():
        return None
    try:
        with np.load(path) as file:
            arrays = dict(file)
        about = json.loads(str(arrays.pop("about")))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        warnings.warn(f"{path} is damaged and is passed over ({error})", stacklevel=1)
        return None
    success_rate, reward = about["score"]
    return Checkpoint(about["step"], msgspec.convert(about["manifest"], Manifest), arrays), (success_rate, reward)
