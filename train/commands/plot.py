"""`mjxsim train plot`: draw learning curves."""

import dataclasses
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, UseAppendAction, arg

from render.support.flags import parse_flags
from train.run import DEFAULT_CURVES, plot


@dataclasses.dataclass(frozen=True)
class PlotFlags:
    """Draw the mean over seeds, in a band from the least to the most."""

    runs: Annotated[Positional[tuple[Path, ...]], arg(metavar="RUN [RUN ...]", help_behavior_hint="(required)")]
    """The runs' folders."""
    key: Annotated[
        UseAppendAction[tuple[str, ...]],
        arg(help=f"A key of metrics.jsonl. If none is given, {' and '.join(DEFAULT_CURVES)}."),
    ] = ()
    out: Path = Path("curves.png")
    """The figure: a .png, .svg or .pdf."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(PlotFlags, "mjxsim train plot", arguments)
    plot(flags.runs, flags.out, flags.key or DEFAULT_CURVES)
    print(f"wrote {flags.out}")
