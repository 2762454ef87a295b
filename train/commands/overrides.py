"""The flags with which eval, export and record put a run's policy in other worlds than it was trained in."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import UseAppendAction, arg

from train.run import Run, open_run


@dataclasses.dataclass(frozen=True)
class Overrides:
    """What to use in place of the run's own."""

    task: str | None = None
    """A built-in task, or file.py:Class."""
    scene: str | None = None
    """An MJCF file or a built-in name."""
    physics: str | None = None
    """The physics engine: auto, mjx, warp, mujoco or mjx-stock."""
    option: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="NAME=VALUE")] = ()
    """An argument of the task's constructor, over the run's."""
    network: str | None = None
    """file.py:Class, if the run's own encoder has moved or could not be stored."""
    checkpoint: str = "last"
    """Which policy to use: last, or best by training episodes."""

    def open(self, folder: Path) -> Run:
        return open_run(folder, **dataclasses.asdict(self))

    def of_task(self) -> dict[str, Any]:
        """Those that hold without a run, but for the task itself."""
        return {"scene": self.scene, "physics": self.physics, "option": self.option}
