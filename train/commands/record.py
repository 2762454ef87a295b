"""`mjxsim train record`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import train
from render.common.errors import UserError, require_extra
from render.common.flags import Port, Positive, Whole
from train.commands.shared_flags import NO_OVERRIDES, USUAL_PICTURES, Overrides, Pictures
from train.config import WorldConfig
from train.datasets.record import FORMATS
from train.world import Cameras

_NOISE = 0.3
_HOST = "127.0.0.1"
_PORT = 8080


def record(
    run: Path | None = None,
    /,
    *,
    out: Path,
    episodes: Positive = 256,
    noise: float = _NOISE,
    worlds: Positive | None = None,
    seed: Whole = 0,
    format: Annotated[str, Parameter(help=f"One of {', '.join(FORMATS)}. The first is for `--data`.")] = "mjxsim",
    prompt: str | None = None,
    successes_only: bool = False,
    robot: str | None = None,
    by_hand: bool = False,
    host: str = _HOST,
    port: Port = _PORT,
    overrides: Overrides = NO_OVERRIDES,
    pictures: Pictures = USUAL_PICTURES,
) -> None:
    """Save episodes of a run's policy or, with no run, of the task's expert.

    Args:
        run: The run's folder.
        out: A new or empty folder.
        episodes: How many to record.
        noise: The standard deviation of the noise that is added to actions. LeRobot's labels are without it.
        worlds: Worlds stepped together. If unset, as in training, but no more than --episodes.
        seed: Seeds the worlds and the noise.
        prompt: For lerobot: the task in words, in place of its own instruction.
        successes_only: For lerobot: leave out the episodes that fail.
        robot: For lerobot: use a real arm's names and units, to mix with its datasets. Give their robot_type, such as
            so_follower.
        by_hand: For lerobot: drive the robot yourself, in the browser.
        host: With --by-hand: the address to listen on. Anyone who reaches it can record.
        port: With --by-hand: the port to listen on. If it is taken, the next that is free.
    """
    task = overrides.task or WorldConfig.task
    of_task = {} if run else overrides.without_a_run()
    if by_hand:
        if format != "lerobot":
            raise UserError("--by-hand needs --format lerobot")
        if run or worlds or successes_only or robot or noise != _NOISE:
            raise UserError("a run, --worlds, --successes-only, --robot and --noise have no effect with --by-hand")
        require_extra("lerobot,view", "recording by hand", "pyarrow", "viser")
        from train.datasets.teleop import record_by_hand

        cameras = Cameras(pictures.camera, pictures.size)
        dataset = record_by_hand(task, of_task, out, episodes, seed, cameras, prompt, (host, port))
    elif (host, port) != (_HOST, _PORT):
        raise UserError("--host and --port have no effect without --by-hand")
    else:
        dataset = train.record(
            overrides.open(run) if run else task,
            out,
            episodes,
            noise=noise,
            worlds=worlds,
            seed=seed,
            format=format,
            cameras=pictures.camera,
            size=pictures.size,
            prompt=prompt,
            successes_only=successes_only,
            robot=robot,
            **of_task,
        )
    print(f"wrote {dataset['episodes']} episodes, {dataset['success_rate']:.0%} successful, in {out}")
