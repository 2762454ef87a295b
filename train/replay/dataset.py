"""Recordings for offline learning: a folder with dataset.json, beside files of rows."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import mjxsim
from render.common.errors import UserError
from render.common.files import read_versioned
from train.replay.storage import Rows
from train.replay.transitions import OBS_PREFIX

FORMAT = 2  # format 1 has no final observations


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Contents of dataset.json."""

    task: str
    option: list[str]  # each --option of the task
    identity: dict[str, Any]  # digests of the scene and the task
    source: str  # "expert", or the run whose policy acted
    noise: float  # the standard deviation of what was added to the actions
    worlds: int
    rows: int
    episodes: int
    success_rate: float
    digest: str  # of the actions and rewards

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        path = folder / "dataset.json"
        if not path.is_file():
            raise UserError(f"--data {folder}: no dataset.json, so not a recording; see `mjxsim train record`")
        return read_versioned(path, "recording", FORMAT, cls)


def require_matching_shapes(folder: Path, rows: Rows, env: mjxsim.Env, frame_stacks: dict[str, int]) -> None:
    """Refuse a recording whose observations or actions are not of this task's shapes."""
    needed: dict[str, tuple[int, ...]] = {"action": (env.action_size,)}
    for name, spec in env.observation_spec.items():
        needed[OBS_PREFIX + name] = _frame_shape(spec.shape, frame_stacks.get(name, 1))
    recorded = {
        name: _frame_shape(column.shape[1:], frames=1)
        for name, column in rows.items()
        if name.startswith(OBS_PREFIX) or name == "action"
    }
    for name in sorted(needed.keys() | recorded.keys()):
        there = recorded.get(name, "absent")
        here = needed.get(name, "absent")
        if there != here:
            raise UserError(f"--data {folder}: {name} is {there} there and {here} in this task; check --task")


def _frame_shape(shape: tuple[int, ...], frames: int) -> tuple[int, ...]:
    """Give (height, width, channels) of one frame of a stack, even with no channel axis. A vector keeps its shape."""
    if len(shape) < 2:
        return shape
    height, width, *rest = shape
    return height, width, math.prod(rest) // frames
