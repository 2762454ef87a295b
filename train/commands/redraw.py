"""`mjxsim train redraw`: multiply a dataset's demonstrations."""

import dataclasses
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from render.support.flags import Whole, parse_flags
from train.commands.views import ViewFlags
from train.datasets import redraw


@dataclasses.dataclass(frozen=True, kw_only=True)
class RedrawFlags:
    """Draw a LeRobot dataset's episodes again, in other scans, lights and cameras. Their labels stay as they are."""

    dataset: Positional[Path]
    """A folder from `mjxsim train record --format lerobot`."""
    out: Annotated[Path, arg(metavar="DIR")]
    """A new or empty folder."""
    scene: UseAppendAction[tuple[str, ...]] = ()
    """A scene with the same robot in the same place. Repeat it for more. If unset, the dataset's."""
    vary: Whole = 0
    """Draw each episode this many times in each scene, with random lights, camera mountings and tints."""
    views: ViewFlags
    seed: Whole = 0
    """Seeds --vary."""
    task: str | None = None
    """file.py:Class, unless the dataset's task is built in. A dataset never runs code that it names."""
    option: Annotated[UseAppendAction[tuple[str, ...]], arg(metavar="NAME=VALUE")] = ()
    """An argument of the task's constructor, over the dataset's."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(RedrawFlags, "mjxsim train redraw", arguments)
    episodes = redraw(
        flags.dataset,
        flags.out,
        scenes=flags.scene,
        cameras=flags.views.camera,
        size=flags.views.size,
        vary=flags.vary,
        seed=flags.seed,
        task=flags.task,
        option=flags.option,
    )
    print(f"wrote {episodes} episodes in {flags.out}")
