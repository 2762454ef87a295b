"""`mjxsim train export`: write a policy that runs without mjxsim."""

import dataclasses
import importlib.util
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from render.support.errors import UserError
from render.support.flags import parse_flags
from train.commands.overrides import Overrides
from train.loops.build import prepare
from train.runs.run import Run


@dataclasses.dataclass(frozen=True)
class ExportFlags:
    """Write a run's newest policy as policy.onnx and policy.json."""

    run: Positional[Path]
    """The run's folder."""
    out: Annotated[Path, arg(metavar="DIR")]
    """A folder that holds no policy yet."""
    overrides: Overrides


def main(arguments: list[str]) -> None:
    flags = parse_flags(ExportFlags, "mjxsim train export", arguments)
    if not all(importlib.util.find_spec(package) for package in ("onnx", "onnxruntime")):
        raise UserError('export needs onnx and onnxruntime; install them with: pip install "mjxsim[export]"')
    if flags.out.is_file() or (flags.out / "policy.onnx").exists():
        raise UserError(f"--out {flags.out} is a file or holds a policy, which is never overwritten; choose another")

    from train.export import export_policy  # it imports those optional packages

    run = Run.open(flags.run)
    config = flags.overrides.apply(run.config)
    env, loop = prepare(config)
    # A change that the user did not ask for would make policy.json describe what was never trained.
    unasked = [change for change in run.warn_if_changed(env, config) if not flags.overrides.accounts_for(change)]
    run.require_unchanged(unasked, "undo that, or name what changed with --task or --scene to export it as it is now")
    error = export_policy(run, config, env, loop, flags.out)
    print(f"wrote policy.onnx and policy.json in {flags.out}; onnxruntime agrees to {error:.1e}")
