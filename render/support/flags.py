"""Command-line flags: tyro turns a frozen dataclass into a parser, and its docstrings into `--help`."""

import contextlib
import dataclasses
import io
import math
import re
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypeVar

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from render.support.errors import UserError

FlagsT = TypeVar("FlagsT")

_STYLE = (
    tyro.conf.FlagCreatePairsOff,  # --flip has no --no-flip
    tyro.conf.OmitArgPrefixes,  # a nested dataclass only groups its flags
    tyro.conf.PositionalMetavarFromFieldName,
    tyro.conf.HelptextFromCommentsOff,
)
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_RULE = re.compile(r"^ *[-─├┤╰╯]{4,} *$", re.MULTILINE)  # tyro draws in ASCII unless the output is UTF-8


def _whole(text: str, least: int) -> int:
    with contextlib.suppress(ValueError):
        value = float(text)
        if value >= least and value.is_integer():
            return int(value)
    raise ValueError(f"expected a whole number {'above 0' if least else 'from 0'}, not {text!r}")


def _finite(text: str) -> float:
    with contextlib.suppress(ValueError):
        value = float(text)
        if math.isfinite(value):
            return value
    raise ValueError(f"expected a number, not {text!r}")


def _number(metavar: str, convert: Callable[[str], float]) -> PrimitiveConstructorSpec[float]:
    return PrimitiveConstructorSpec(
        nargs=1,
        metavar=metavar,
        instance_from_str=lambda words: convert(words[0]),
        is_instance=lambda value: isinstance(value, int | float),
        str_from_instance=lambda value: [str(value)],
    )


Positive = Annotated[int, _number("INT", lambda text: _whole(text, least=1))]
"""A whole number above zero, which may be written as 1e6 or 1_000_000."""

Whole = Annotated[int, _number("INT", lambda text: _whole(text, least=0))]
"""Likewise, but it may be zero."""

Finite = Annotated[float, _number("FLOAT", _finite)]
"""A number that is neither infinite nor NaN."""


def finite_numbers(*names: str) -> PrimitiveConstructorSpec[tuple[float, ...]]:
    """The annotation for a flag that takes a finite number for each of `names`, such as "X" and "Y"."""
    return _several(names, _finite)


def _several(names: tuple[str, ...], convert: Callable[[str], float]) -> PrimitiveConstructorSpec[tuple[float, ...]]:
    return PrimitiveConstructorSpec(
        nargs=len(names),
        metavar=" ".join(names),
        instance_from_str=lambda words: tuple(map(convert, words)),
        is_instance=lambda value: isinstance(value, tuple),
        str_from_instance=lambda values: list(map(str, values)),
    )


Size = Annotated[tuple[int, ...], _several(("WIDTH", "HEIGHT"), lambda text: _whole(text, least=1))]
"""Of a picture, in pixels."""


_RULES = ConstructorRegistry()


@_RULES.primitive_rule
def _optional(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec[object] | None:
    """Parse `X | None` as X, so that None always means that the flag was left out, and errors speak only of X."""
    if info.type_origin not in (typing.Union, types.UnionType):
        return None
    (kind,) = (member for member in typing.get_args(info.type) if member is not types.NoneType)
    spec = ConstructorRegistry.get_primitive_spec(PrimitiveTypeInfo.make(kind, info.markers))
    assert isinstance(spec, PrimitiveConstructorSpec), spec
    return dataclasses.replace(
        spec, str_from_instance=lambda value: ["unset"] if value is None else spec.str_from_instance(value)
    )


def parse_flags(kind: type[FlagsT], command: str, arguments: list[str], *, intermixed: str | None = None) -> FlagsT:
    """Parse a command line. With `--help`, print the help and exit.

    Args:
        kind: A frozen dataclass with a field for each flag.
        command: The command as a user types it, such as "mjxsim train eval".
        arguments: The words that follow the command.
        intermixed: A positional tuple of strings in `kind`, whose words may also come between the flags.

    Raises:
        UserError: A flag is unknown or missing, or has a bad value.
    """
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            if intermixed is None:
                return tyro.cli(kind, prog=command, args=arguments, config=_STYLE, registry=_RULES)
            flags, rest = tyro.cli(
                kind, prog=command, args=arguments, config=_STYLE, registry=_RULES, return_unknown_args=True
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        raise UserError(f"{_first_paragraph(complaint.getvalue())}; see `{command} --help`") from None

    unknown = [word for word in rest if word.startswith("-")]
    if unknown:
        raise UserError(f"Unrecognized options: {' '.join(unknown)}; see `{command} --help`")
    words = (*getattr(flags, intermixed), *rest)
    return dataclasses.replace(flags, **{intermixed: words})  # type: ignore[type-var]


def _first_paragraph(box: str) -> str:
    """The text of tyro's error box, from its title to the next rule, as one line. No public API gives it unboxed."""
    _, _, below_title = _COLOUR_CODE.sub("", box).partition("\n")
    paragraphs = (text.strip() for text in _RULE.split(below_title.replace("│", " ")))
    return " ".join(next(filter(None, paragraphs), "").split()).rstrip(".")


def check_writable(flag: str, path: Path) -> None:
    """Refuse a file that cannot be written, before the work that would fill it."""
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"{flag} {path} must be a file in a folder that exists")


def check_output(path: Path, suffixes: tuple[str, ...], *inputs: Path | None) -> None:
    """Refuse an --out that cannot be written, is of the wrong kind, or is one of the inputs under any name."""
    check_writable("--out", path)
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--out {path}: the name must end in {' or '.join(suffixes)}")
    if any(same_file(path, source) for source in inputs if source is not None):
        raise UserError(f"--out {path} is the input, or a part of it, which is never written over; choose another name")


def check_replaceable(path: Path, mark: str, kind: str) -> None:
    """Refuse a --json that cannot be written, or that holds anything but earlier results, which have the key `mark`."""
    check_writable("--json", path)
    content = path.read_bytes() if path.is_file() else b""
    if content and f'"{mark}"'.encode() not in content:
        raise UserError(f"--json {path} holds something other than {kind}, which is never written over; choose another")


def same_file(first: Path, second: Path) -> bool:
    """Whether both exist and are one file, even through a link."""
    return first.exists() and second.exists() and first.samefile(second)
