"""`mjxsim train record`: save episodes for offline learning."""

import dataclasses
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from render.support.errors import UserError
from render.support.flags import Finite, Positive, parse_flags
from train.commands.overrides import Overrides
from train.config import Config
from train.defaults import configure
from train.record import record
from train.runs.folders import is_free
from train.runs.run import Run


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordFlags:
    """Save episodes of a run's policy or, with no run, of the task's expert."""

    run: Positional[Path | None] = None
    """The run's folder."""
    out: Annotated[Path, arg(metavar="DIR")]
    """A new or empty folder."""
    episodes: Positive = 256
    """Record at least this many."""
    noise: Finite = 0.3
    """The standard deviation of the noise that is added to actions."""
    overrides: Overrides
    worlds: Positive | None = None
    """Worlds stepped together. If unset, as in training, but no more than --episodes."""
    seed: int = 0
    """Seeds the worlds and the noise."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(RecordFlags, "mjxsim train record", arguments)
    if flags.noise < 0:
        raise UserError(f"--noise must be 0 or more, not {flags.noise}")
    if not is_free(flags.out):
        raise UserError(f"--out {flags.out} is not empty, and a recording is never overwritten; choose another")
    run = Run.open(flags.run) if flags.run else None
    config = run.config if run else configure({"task": flags.overrides.task or Config.task})
    worlds = flags.worlds or min(config.worlds, flags.episodes)
    config = dataclasses.replace(flags.overrides.apply(config), seed=flags.seed, worlds=worlds)
    dataset = record(config, run, flags.out, flags.episodes, flags.noise)
    print(f"wrote {dataset.episodes} episodes, {dataset.success_rate:.0%} successful, in {flags.out}")
