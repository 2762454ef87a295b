"""A recording: dataset.json, beside files of rows."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import mjxsim
from render.support.errors import UserError
from render.support.files import read_versioned
from train.replay.storage import Rows
from train.replay.transitions import OBS

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Dataset:
    task: str
    option: list[str]
    identity: dict[str, Any]  # digests of the scene and the task
    source: str  # "expert", or the run whose policy acted
    noise: float
    worlds: int
    rows: int
    episodes: int
    success_rate: float
    digest: str  # of the actions and rewards

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        if not (path := folder / "dataset.json").is_file():
            raise UserError(f"--data {folder}: no dataset.json, so not a finished recording; see `mjxsim train record`")
        return read_versioned(path, "recording", FORMAT, lambda stored: cls(**stored))


def require_fit(folder: Path, rows: Rows, env: mjxsim.Env, stacks: dict[str, int]) -> None:
    """Refuse rows that are not of this task's shapes."""

    def shape(own: tuple[int, ...], frames: int = 1) -> tuple[int, ...]:
        return (*own[:2], math.prod(own[2:]) // frames) if len(own) > 1 else own

    wanted = {OBS + name: shape(spec.shape, stacks.get(name, 1)) for name, spec in env.observation_spec.items()}
    found = {name: shape(x.shape[1:]) for name, x in rows.items() if name.startswith(OBS) or name == "action"}
    for name in sorted((wanted := wanted | {"action": (env.action_size,)}).keys() | found.keys()):
        if (has := found.get(name, "absent")) != (needs := wanted.get(name, "absent")):
            raise UserError(f"--data {folder}: {name} is {has} there and {needs} in this task; check --task")
