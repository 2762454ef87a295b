"""`mjxsim train`: train a policy, or hand over to a subcommand."""

import dataclasses
import importlib
from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from render.support.errors import UserError
from render.support.flags import Finite, Positive, Whole, parse_flags
from train.config import Config
from train.console import serve_and_exit
from train.defaults import Settings
from train.fitting import fit

_SUBCOMMANDS = {
    "eval": "train.commands.evaluate",
    "export": "train.commands.export",
    "plot": "train.commands.plot",
    "record": "train.commands.record",
    "redraw": "train.commands.redraw",
}

# For each type in Config: its flag's type, and the flag's value when it is left out.
_FLAG_TYPES: dict[object, tuple[object, object]] = {
    str: (str | None, None),
    int: (Positive | None, None),
    float: (Finite | None, None),
    bool: (bool, False),
    tuple[str, ...]: (UseAppendAction[tuple[str, ...]], ()),
}


@dataclasses.dataclass(frozen=True)
class ClusterFlags:
    """For several processes. Under srun, none of these is needed."""

    coordinator: Annotated[str | None, arg(metavar="HOST:PORT")] = None
    """Where process 0 listens."""
    num_processes: Positive | None = None
    """How many processes there are."""
    process_id: int | None = None
    """Which process this is, from 0."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainFlags:
    """Train a policy from pixels. Tasks and learners set other defaults.

    For a finished run, see: mjxsim train eval|export|plot|record|redraw|serve --help
    """

    out: Annotated[Path | None, arg(metavar="RUN")] = None
    """The run's folder, which must be new or empty. If unset, runs/TASK-N."""
    resume: bool = False
    """Carry on the run in --out. With more --steps, that makes a finished run longer."""
    wandb: Annotated[str | None, arg(metavar="PROJECT")] = None
    """Also log to this Weights & Biases project."""
    time_phases: bool = False
    """Log the times of the policy, the physics and the rendering."""
    cluster: ClusterFlags


def _with_config_flags() -> type[TrainFlags]:
    """TrainFlags with a flag for each field of Config.

    Config itself cannot be the parser: its defaults depend on the task and the learner, and a resumed run must know
    which flags were given. So here a flag that is left out is None, False or empty.
    """
    fields = []
    for field in dataclasses.fields(Config):
        kind, left_out = _FLAG_TYPES[field.type]
        if field.type is int and field.default == 0:
            kind = Whole | None
        hint = None if field.default in ("", left_out) else f"(default: {field.default})"
        annotation = Annotated[kind, arg(help=field.metadata["help"], help_behavior_hint=hint)]  # type: ignore[valid-type]
        fields.append((field.name, annotation, dataclasses.field(default=left_out)))
    namespace = {"__doc__": TrainFlags.__doc__}
    return dataclasses.make_dataclass("AllTrainFlags", fields, bases=(TrainFlags,), namespace=namespace, frozen=True)


def given_settings(flags: TrainFlags) -> Settings:
    """The fields of Config whose flags were given."""
    settings = {}
    for field in dataclasses.fields(Config):
        _, left_out = _FLAG_TYPES[field.type]
        value = getattr(flags, field.name)
        if value is not left_out and value != ():
            settings[field.name] = value
    return settings


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["serve"]:
        serve_and_exit(arguments[1:])
    if arguments and not arguments[0].startswith("-"):
        _run_subcommand(arguments[0], arguments[1:])
        return
    flags = parse_flags(_with_config_flags(), "mjxsim train", arguments)
    fit(
        out=flags.out,
        resume=flags.resume,
        wandb=flags.wandb,
        time_phases=flags.time_phases,
        **dataclasses.asdict(flags.cluster),
        **given_settings(flags),
    )


def _run_subcommand(name: str, arguments: list[str]) -> None:
    if name not in _SUBCOMMANDS:
        raise UserError(
            f"unknown command {name!r}; use one of {', '.join(_SUBCOMMANDS)}, serve, or only flags to train"
        )
    importlib.import_module(_SUBCOMMANDS[name]).main(arguments)
