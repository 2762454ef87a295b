"""`mjxsim train record`: save episodes for offline learning."""

import dataclasses
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from render.support.errors import UserError
from render.support.flags import Finite, Positive, parse_flags
from train.commands.overrides import Overrides
from train.config import Config
from train.run import record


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
    overrides = flags.overrides
    own = {
        "out": flags.out,
        "episodes": flags.episodes,
        "noise": flags.noise,
        "worlds": flags.worlds,
        "seed": flags.seed,
    }
    if flags.run:
        dataset = record(overrides.open(flags.run), **own)  # type: ignore[arg-type]
    elif overrides.network or overrides.checkpoint != Overrides.checkpoint:
        raise UserError("--network and --checkpoint have no effect without a run")
    else:
        where = {"scene": overrides.scene, "physics": overrides.physics, "option": overrides.option}
        dataset = record(overrides.task or Config.task, **own, **where)  # type: ignore[arg-type]
    print(f"wrote {dataset['episodes']} episodes, {dataset['success_rate']:.0%} successful, in {flags.out}")
