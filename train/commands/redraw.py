"""`mjxsim train redraw`."""

from collections.abc import Sequence
from pathlib import Path

import train
from render.common.flags import Whole
from train.commands.shared_flags import USUAL_PICTURES, Pictures


def redraw(
    dataset: Path,
    /,
    *,
    out: Path,
    scene: Sequence[str] = (),
    vary: Whole = 0,
    seed: Whole = 0,
    task: str | None = None,
    option: Sequence[str] = (),
    pictures: Pictures = USUAL_PICTURES,
) -> None:
    """Draw a LeRobot dataset's episodes again, in other scans, lights and cameras. Their labels stay as they are.

    Args:
        dataset: A folder from `mjxsim train record --format lerobot`.
        out: A new or empty folder.
        scene: A scene with the same robot in the same place. Repeat it for more. If unset, the dataset's.
        vary: Draw each episode this many times in each scene, with random lights, colours, camera mountings and tints.
        seed: Seeds --vary.
        task: file.py:Class, unless the dataset's task is built in. A dataset never runs code that it names.
        option: NAME=VALUE for the task's constructor, over the dataset's.
    """
    episodes = train.redraw(
        dataset,
        out,
        scenes=scene,
        cameras=pictures.camera,
        size=pictures.size,
        vary=vary,
        seed=seed,
        task=task,
        option=option,
    )
    print(f"wrote {episodes} episodes in {out}")
