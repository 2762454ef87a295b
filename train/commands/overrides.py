"""The flags with which eval, export and record put a run's policy in other worlds than it was trained in."""

import dataclasses
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from train.config import Config
from train.runs import paths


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

    def apply(self, config: Config) -> Config:
        """`config` with the flags that were given. The files that it keeps must still be there."""
        flags = {"task": self.task, "scene": self.scene, "physics": self.physics}
        given = {name: value for name, value in flags.items() if value}
        kept = tuple(name for name in ("task", "scene") if name not in given)
        paths.require_present(dataclasses.asdict(config), kept)
        return dataclasses.replace(config, option=(*config.option, *self.option), **paths.absolute(given))

    def accounts_for(self, change: str) -> bool:
        """Whether the user asked for a change of the "task" or the "scene"."""
        return bool(self.task or self.option) if change == "task" else bool(self.scene)
