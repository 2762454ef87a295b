"""The flags with which eval, export and record put a run's policy in other worlds than it was trained in."""

import argparse
import dataclasses

from train.config import Config
from train.runs import paths

_HELP = {
    "task": "a built-in task or file.py:Class, in place of the run's",
    "scene": "in place of the run's or the task's",
    "physics": "another engine",
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    for name, text in _HELP.items():
        parser.add_argument(f"--{name}", help=text)
    parser.add_argument("--option", action="append", default=[], help="NAME=VALUE for the task, over the run's")


def given(options: argparse.Namespace) -> dict[str, str]:
    return {name: value for name in _HELP if (value := getattr(options, name))}


def applied(config: Config, options: argparse.Namespace) -> Config:
    paths.require_present(dataclasses.asdict(config), tuple({"task", "scene"} - given(options).keys()))
    return dataclasses.replace(config, option=(*config.option, *options.option), **paths.absolute(given(options)))
