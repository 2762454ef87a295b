"""Flags that eval, export, record and redraw share."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter

from render.common.errors import UserError
from render.common.flags import Positive
from train.run import Run, open_run


@Parameter(name="*", group="In place of the run's own")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Overrides:
    """Flags that put a run's policy in other worlds than it was trained in.

    Args:
        task: A built-in task, or file.py:Class.
        scene: An MJCF file or a built-in name.
        physics: The physics engine: auto, mjx, warp, mujoco or mjx-stock.
        option: NAME=VALUE for the task's constructor, over the run's.
        network: file.py:Class, if the run's own encoder has moved or could not be stored.
        checkpoint: Which policy to use: the last, or the best by training episodes.
    """

    task: str | None = None
    scene: str | None = None
    physics: str | None = None
    option: Sequence[str] = ()
    network: str | None = None
    checkpoint: Literal["last", "best"] = "last"

    def open(self, folder: Path) -> Run:
        return open_run(folder, **vars(self))

    def without_a_run(self) -> dict[str, Any]:
        """Give those that hold for a task alone, but for the task itself."""
        if self.network or self.checkpoint != Overrides.checkpoint:
            raise UserError("--network and --checkpoint have no effect without a run")
        return {"scene": self.scene, "physics": self.physics, "option": self.option}


@Parameter(name="*", group="Pictures of a LeRobot dataset, or of a --policy")
@dataclasses.dataclass(frozen=True, kw_only=True)
class Pictures:
    """Flags that choose cameras.

    Args:
        camera: Any of the scene's cameras, in place of the usual ones. Repeat it for more.
        size: Their width and height in pixels.
    """

    camera: Sequence[str] = ()
    size: tuple[Positive, Positive] | None = None


NO_OVERRIDES = Overrides()
USUAL_PICTURES = Pictures()
