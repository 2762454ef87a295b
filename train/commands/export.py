"""`mjxsim train export`: write a policy that runs without mjxsim."""

import dataclasses
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from render.support.flags import parse_flags
from train.commands.overrides import Overrides


@dataclasses.dataclass(frozen=True)
class ExportFlags:
    """Write a run's policy as policy.onnx and policy.json."""

    run: Positional[Path]
    """The run's folder."""
    out: Annotated[Path, arg(metavar="DIR")]
    """A folder that holds no policy yet."""
    overrides: Overrides


def main(arguments: list[str]) -> None:
    flags = parse_flags(ExportFlags, "mjxsim train export", arguments)
    error = flags.overrides.open(flags.run).export(flags.out)
    print(f"wrote policy.onnx and policy.json in {flags.out}; onnxruntime agrees to {error:.1e}")
