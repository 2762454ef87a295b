"""`mjxsim train record`: save episodes for offline learning or imitation."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import Positional, arg

from render.support.errors import UserError
from render.support.flags import Finite, Positive, parse_flags
from train.commands.overrides import Overrides
from train.commands.views import ViewFlags
from train.config import Config
from train.datasets import record, record_by_hand
from train.exchange.views import Views

_LAST_PORT = 65535


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordFlags:
    """Save episodes of a run's policy or, with no run, of the task's expert."""

    run: Positional[Path | None] = None
    """The run's folder."""
    out: Annotated[Path, arg(metavar="DIR")]
    """A new or empty folder."""
    episodes: Positive = 256
    """How many to record."""
    noise: Finite = 0.3
    """The standard deviation of the noise that is added to actions."""
    overrides: Overrides
    worlds: Positive | None = None
    """Worlds stepped together. If unset, as in training, but no more than --episodes."""
    seed: int = 0
    """Seeds the worlds and the noise."""
    format: Literal["mjxsim", "lerobot"] = "mjxsim"
    """mjxsim, for `mjxsim train --data`; or lerobot, a LeRobot dataset whose labels are without the noise."""
    views: ViewFlags
    prompt: str | None = None
    """For lerobot: the task in words, in place of its own instruction."""
    successes_only: bool = False
    """For lerobot: leave out the episodes that fail."""
    by_hand: bool = False
    """For lerobot: drive the robot yourself, in the browser."""
    host: str = "127.0.0.1"
    """With --by-hand: the address to listen on. Anyone who reaches it can record."""
    port: Positive = 8080
    """With --by-hand: the port to listen on. If it is taken, the next that is free."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(RecordFlags, "mjxsim train record", arguments)
    overrides = flags.overrides
    if not flags.run and (overrides.network or overrides.checkpoint != Overrides.checkpoint):
        raise UserError("--network and --checkpoint have no effect without a run")
    dataset = _by_hand(flags) if flags.by_hand else _by_policy(flags)
    print(f"wrote {dataset['episodes']} episodes, {dataset['success_rate']:.0%} successful, in {flags.out}")


def _by_policy(flags: RecordFlags) -> dict[str, Any]:
    if flags.host != RecordFlags.host or flags.port != RecordFlags.port:
        raise UserError("--host and --port have no effect without --by-hand")
    overrides = flags.overrides
    return record(
        overrides.open(flags.run) if flags.run else overrides.task or Config.task,
        flags.out,
        flags.episodes,
        noise=flags.noise,
        worlds=flags.worlds,
        seed=flags.seed,
        format=flags.format,
        cameras=flags.views.camera,
        size=flags.views.size,
        prompt=flags.prompt,
        successes_only=flags.successes_only,
        **({} if flags.run else overrides.of_task()),
    )


def _by_hand(flags: RecordFlags) -> dict[str, Any]:
    if flags.format != "lerobot":
        raise UserError("--by-hand needs --format lerobot")
    if flags.run or flags.worlds or flags.successes_only or flags.noise != RecordFlags.noise:
        raise UserError("a run, --worlds, --successes-only and --noise have no effect with --by-hand")
    if flags.port > _LAST_PORT:
        raise UserError(f"--port must be {_LAST_PORT} at most, not {flags.port}")
    task = flags.overrides.task or Config.task
    views = Views(flags.views.camera, flags.views.size)
    address = (flags.host, flags.port)
    return record_by_hand(
        task, flags.out, flags.episodes, flags.seed, views, flags.prompt, address, **flags.overrides.of_task()
    )
