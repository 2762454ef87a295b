"""Refusing a mistake in a flag before its command is imported, which takes seconds.

`make docs` writes each command's flags in known_flags.json, with the kind of those that take one number or one of a few
words. The command's own parser checks everything again.
"""

import difflib
import itertools
import json
import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Argument, Parameter

from render.common import flags
from render.common.errors import UserError

FILE = Path(__file__).with_name("known_flags.json")

_NUMBERS: dict[str, object] = {
    "integer": flags.Integer,
    "whole": flags.Whole,
    "positive": flags.Positive,
    "port": flags.Port,
    "float": float,
    "positive float": flags.PositiveFloat,
}
_OR = "|"  # between the words that a flag takes


def check_flags(command: str, arguments: Sequence[str]) -> None:
    """Raise a UserError for a flag that the command lacks, or a value that is not of its flag's kind."""
    kinds: dict[str, str] = json.loads(FILE.read_bytes())[command]
    words = list(itertools.takewhile(lambda word: word != "--", arguments))
    for place, word in enumerate(words):
        typed, has_value, _ = word.partition("=")
        flag = typed.replace("_", "-")
        if flag.startswith("--") and flag not in kinds:
            advice = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(typed, kinds, n=1))
            raise UserError(f"Unknown option: {typed}.{advice} See `mjxsim {command} --help`")
        if kinds.get(flag) and "--help" not in words:
            flags.bind(_parser_of_one(command, flag, kinds[flag]), [word] if has_value else words[place : place + 2])


def _parser_of_one(command: str, flag: str, kind: str) -> App:
    def take(*, value: object) -> None: ...

    hint = _NUMBERS.get(kind) or Literal[tuple(kind.split(_OR))]
    take.__annotations__["value"] = Annotated[hint, Parameter(name=flag)]
    return flags.parser_for(command, take)


def kinds_of(parser: App) -> dict[str, str]:
    """Make a command's entry of the file: each spelling of each flag, and its kind or else ""."""
    arguments = [argument for argument in parser.assemble_argument_collection() if not argument.children]
    kinds = {flag: _kind(argument) for argument in arguments for flag in argument.names if flag.startswith("--")}
    return dict(sorted(({"--help": ""} | kinds).items()))


def _kind(argument: Argument) -> str:
    hint = argument.field_info.annotation
    for name, number in _NUMBERS.items():
        if _is_or_may_be(hint, number):
            return name
    return _OR.join(argument.get_choices() or ())


def _is_or_may_be(hint: object, kind: typing.Any) -> bool:
    """Tell whether a hint is this kind, or this or None, with or without more annotations."""
    if hint in (kind, kind | None):
        return True
    if typing.get_origin(hint) is not Annotated:
        return False
    *inner, _ = typing.get_args(hint)
    return _is_or_may_be(Annotated[tuple(inner)] if inner[1:] else inner[0], kind)
