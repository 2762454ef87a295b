"""`mjxsim train eval`: score a run's policy."""

import dataclasses
from pathlib import Path

from tyro.conf import Positional

from render.support.flags import Positive, check_writable, parse_flags
from train.commands.overrides import Overrides
from train.loops.scoring import EPISODES, success_line
from train.runs.folders import write_json


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvalFlags:
    """Score a run's policy on fresh episodes."""

    run: Positional[Path]
    """The run's folder."""
    episodes: Positive = EPISODES
    """Episodes to score."""
    blind: bool = False
    """Show the policy black images."""
    overrides: Overrides
    no_lod: bool = False
    """Draw every splat and triangle, with no level of detail."""
    json: Path | None = None
    """Also write the scores in this file."""


def main(arguments: list[str]) -> None:
    flags = parse_flags(EvalFlags, "mjxsim train eval", arguments)
    if flags.json:
        check_writable("--json", flags.json)
    scores = flags.overrides.open(flags.run).evaluate(flags.episodes, blind=flags.blind, lod=not flags.no_lod)
    print(success_line(scores))
    for name, value in scores.items():
        if name.startswith("info/") and value is not None:
            print(f"{name} {value:.4g}")
    if flags.json:
        write_json(flags.json, scores)
