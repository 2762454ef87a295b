"""`python -m mjxsim` and the console script, which reaches every command."""

import importlib

from render.support import cli

# By name, so that only the chosen one loads, and because train and bench import this one.
_COMMANDS = {name: f"mjxsim.tools.{name}" for name in ("demo", "check", "view", "align")}
_COMMANDS |= {"render": "render.tools.command", "train": "train.commands.train", "bench": "bench.command"}
_ABOUT = """demo, check, view: film, examine or browse a scene. align: place its scan.
render info|convert|prune: splat files. train, and train eval|plot|export|record: policies. bench: gates and speeds."""


def _dispatch(arguments: list[str]) -> int | None:
    parser = cli.Parser("mjxsim", "Train robots from pixels inside scans. Each command has its own --help.")
    parser.add_argument("command", choices=_COMMANDS, help=_ABOUT)
    return importlib.import_module(_COMMANDS[parser.parse_args(arguments[:1]).command]).main(arguments[1:])


def main() -> None:
    cli.run(_dispatch)


if __name__ == "__main__":
    main()
