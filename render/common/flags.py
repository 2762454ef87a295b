"""Command-line flags: their types, and the parser of a command's function."""

import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Annotated

import msgspec
from cyclopts import App, CycloptsError, Parameter, Token, validators

from render.common.errors import UserError, one_line


def _whole(_: object, tokens: Sequence[Token]) -> int:
    """Take 1e6 and 1_000_000, but not 1.5, which cyclopts would round."""
    with contextlib.suppress(ValueError):
        return msgspec.convert(float(tokens[-1].value), int, strict=False)
    raise ValueError("Must be a whole number.")


def _finite(_: object, value: object) -> None:
    if isinstance(value, tuple | list):
        for entry in value:
            _finite(_, entry)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("Must be a finite number.")


Integer = Annotated[int, Parameter(converter=_whole)]
Whole = Annotated[int, Parameter(converter=_whole, validator=validators.Number(gte=0))]
Positive = Annotated[int, Parameter(converter=_whole, validator=validators.Number(gte=1))]
Port = Annotated[int, Parameter(converter=_whole, validator=validators.Number(gte=1, lte=65535))]
PositiveFloat = Annotated[float, Parameter(validator=validators.Number(gt=0))]
Box = tuple[float, float, float, float, float, float]  # two opposite corners


def parser_for(name: str, function: Callable[..., object]) -> App:
    """Build the parser of `mjxsim NAME`."""
    for_all = Parameter(validator=_finite, allow_repeating=True, negative_iterable=(), json_list=False, json_dict=False)
    return App(
        name=f"mjxsim {name}",
        default_command=function,
        default_parameter=for_all,
        help_format="plaintext",
        version_flags=(),
    )


def bind(parser: App, arguments: Sequence[str]) -> tuple[Callable[..., object], inspect.BoundArguments]:
    """Parse the words after a command's name. Returns its function, or the one that prints help, and its arguments."""
    try:
        function, bound, _ = parser.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise UserError(f"{one_line(error)} See `{parser.name[0]} --help`") from None
    return function, bound
