"""`python -m mjxsim` and the console script, which reaches every command."""

import dataclasses
import importlib
from typing import Literal

from tyro.conf import Positional

from render.support import cli
from render.support.flags import parse_flags

# By name, so that only the chosen one loads, and because train and bench import mjxsim.
_MODULES = {
    "demo": "mjxsim.tools.demo",
    "check": "mjxsim.tools.check",
    "view": "mjxsim.tools.view",
    "align": "mjxsim.tools.align",
    "collide": "mjxsim.tools.collide",
    "cut": "mjxsim.tools.cut",
    "skin": "mjxsim.tools.skin",
    "fit": "mjxsim.tools.fit",
    "render": "render.tools.command",
    "train": "train.commands.train",
    "bench": "bench.command",
}


@dataclasses.dataclass(frozen=True)
class _Choice:
    """Train robots from pixels inside scans. Each command has its own --help."""

    command: Positional[
        Literal["demo", "check", "view", "align", "collide", "cut", "skin", "fit", "render", "train", "bench"]
    ]
    """demo, check, view: film, examine or browse a scene. align: place its scan. collide: make colliders for it. cut:
    lift an object out of it. skin: put a scanned robot on its links. fit: match a camera to a photo. render
    info|convert|prune: splat files. train, and train eval|plot|export|serve|record|redraw: policies and
    datasets. bench: gates and speeds."""


def _dispatch(arguments: list[str]) -> int | None:
    command = parse_flags(_Choice, "mjxsim", arguments[:1]).command
    return importlib.import_module(_MODULES[command]).main(arguments[1:])


def main() -> None:
    cli.run(_dispatch)


if __name__ == "__main__":
    main()
