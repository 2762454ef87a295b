"""`mjxsim train plot`: draw learning curves."""

import dataclasses
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from render.support.errors import UserError
from render.support.flags import check_output, parse_flags
from train.plot import plot_runs
from train.runs.run import Run

_DEFAULT_KEYS = ("rollout/success_rate", "rollout/reward")


@dataclasses.dataclass(frozen=True)
class PlotFlags:
    """Draw the mean over seeds, in a band from the least to the most."""

    runs: Annotated[Positional[tuple[Path, ...]], arg(metavar="RUN [RUN ...]", help_behavior_hint="(required)")]
    """The runs' folders."""
    key: Annotated[
        UseAppendAction[tuple[str, ...]],
        arg(help=f"A key of metrics.jsonl. If none is given, {' and '.join(_DEFAULT_KEYS)}."),
    ] = ()
    out: Path = Path("curves.png")
    """The figure: a .png, .svg or .pdf."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(PlotFlags, "mjxsim train plot", arguments)
    if not flags.runs:
        raise UserError("name at least one run's folder; see `mjxsim train plot --help`")
    check_output(flags.out, (".png", ".svg", ".pdf"))
    plot_runs([Run.open(folder) for folder in flags.runs], flags.key or _DEFAULT_KEYS, flags.out)
    print(f"wrote {flags.out}")
