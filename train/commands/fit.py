"""`mjxsim train`."""

import dataclasses
from pathlib import Path
from typing import Annotated, TypedDict

from cyclopts import Group, Parameter

import train
from render.common.flags import Integer, Positive, Whole, parser_for
from train.algorithms import OFF_POLICY, ON_POLICY
from train.config import FIELDS, GROUPS, Config, Count, CountOrZero, Settings, checked_settings
from train.defaults import configure
from train.runs import paths

_KINDS: dict[object, object] = {Count: Positive, CountOrZero: Whole, int: Integer, tuple: list[str]}
_Cluster = Parameter(group="Cluster: for several processes; under srun, none is needed")


def fit(
    *,
    out: Path | None = None,
    resume: bool = False,
    wandb: str | None = None,
    time_phases: bool = False,
    help: Annotated[bool, Parameter(name=("--help", "-h"), negative=())] = False,
    world: Settings | None = None,
    learner: Settings | None = None,
    network: Settings | None = None,
    replay: Settings | None = None,
    output: Settings | None = None,
    coordinator: Annotated[str | None, _Cluster] = None,
    num_processes: Annotated[Positive | None, _Cluster] = None,
    process_id: Annotated[Whole | None, _Cluster] = None,
) -> None:
    """Train a policy from pixels. For a finished run, see: mjxsim train eval|plot|export|serve|record|redraw --help

    Args:
        out: The run's folder, which must be new or empty. If unset, runs/TASK-N.
        resume: Carry on the run in --out. With more --steps, that makes a finished run longer.
        wandb: Also log to this Weights & Biases project.
        time_phases: Log the times of the policy, the physics and the rendering.
        help: Show this, with the defaults that follow from the other flags, as in: --task lift --algo sac --help
        coordinator: HOST:PORT, where process 0 listens.
        num_processes: How many processes there are.
        process_id: Which process this is, from 0.
    """
    given = {
        name: value for group in (world, learner, network, replay, output) for name, value in (group or {}).items()
    }
    if help:
        declare_groups(configure(checked_settings(paths.scenes_apart(given))))
        parser_for("train", fit).help_print([])
        return
    train.fit(
        out=out,
        resume=resume,
        wandb=wandb,
        time_phases=time_phases,
        coordinator=coordinator,
        num_processes=num_processes,
        process_id=process_id,
        **given,
    )


def declare_groups(defaults: Config) -> None:
    """Give the command a flag for each field of each group of Config, whose help shows these defaults.

    A group arrives as a dict of the flags that were given, since a task sets the rest and a resumed run keeps its own.
    """
    for place, (name, group) in enumerate(GROUPS.items()):
        names = [field.name for field in dataclasses.fields(group) if field.metadata["help"]]
        flags = {name: _flag(name, defaults.flags[name]) for name in names}
        given = TypedDict(group.__name__, flags, total=False)  # type: ignore[misc]
        title = f"{name.title()}: {group.__doc__[0].lower()}{group.__doc__[1:].partition('.')[0]}"
        fit.__annotations__[name] = Annotated[given, Parameter(name="*", group=Group(title, sort_key=place))]


def _flag(name: str, default: object) -> object:
    field = FIELDS[name]
    text = field.metadata["help"]
    readers = field.metadata["algos"]
    if set(readers) not in (set(OFF_POLICY), {*ON_POLICY, *OFF_POLICY}):
        text += f" For {', '.join(readers)}."
    if default not in ("", ()):
        text += f" [default: {default}]"
    kind = _KINDS.get(field.type) or _KINDS.get(type(default), field.type)
    return Annotated[kind, Parameter(help=text)]


declare_groups(Config.of())
