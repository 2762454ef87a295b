"""`mjxsim train`: train a policy, or hand over to eval, export, plot or record."""

import contextlib
import dataclasses
import importlib
import time
from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

from render.support.errors import UserError
from render.support.flags import Finite, Positive, parse_flags
from train import cluster
from train.commands.evaluate import report
from train.config import Config
from train.defaults import Settings
from train.fit import train
from train.launch import open_run
from train.loops import video
from train.loops.build import prepare
from train.loops.scoring import EPISODES, evaluate
from train.runs.run import Run

# By name, so that training loads neither matplotlib nor onnx.
_SUBCOMMANDS = {
    "eval": "train.commands.evaluate",
    "export": "train.commands.export",
    "plot": "train.commands.plot",
    "record": "train.commands.record",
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

    For a finished run, see: mjxsim train eval|export|plot|record --help
    """

    out: Annotated[Path | None, arg(metavar="RUN")] = None
    """The run's folder, which must be new or empty. If unset, runs/TASK-N."""
    resume: bool = False
    """Carry on the run in --out."""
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
        if field.name == "seed":  # the one whole number that may be 0
            kind = int | None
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
        if value != left_out:
            settings[field.name] = value
    return settings


def main(arguments: list[str]) -> None:
    if arguments and not arguments[0].startswith("-"):
        _run_subcommand(arguments[0], arguments[1:])
        return
    began = time.monotonic()
    flags = parse_flags(_with_config_flags(), "mjxsim train", arguments)
    if flags.resume and flags.out is None:
        raise UserError("--resume needs --out RUN")
    with (
        cluster.joined(flags.cluster.coordinator, flags.cluster.num_processes, flags.cluster.process_id),
        contextlib.ExitStack() as held_by_leader,
    ):
        run = cluster.lead(held_by_leader.enter_context, open_run(flags.out, flags.resume, given_settings(flags)))
        _train_and_score(run, began, flags.time_phases)


def _run_subcommand(name: str, arguments: list[str]) -> None:
    if name not in _SUBCOMMANDS:
        raise UserError(f"unknown command {name!r}; use one of {', '.join(_SUBCOMMANDS)}, or only flags to train")
    importlib.import_module(_SUBCOMMANDS[name]).main(arguments)


def _train_and_score(run: Run, began: float, time_phases: bool) -> None:
    folder = run.folder
    env, loop = prepare(run.config, time_phases)
    config = loop.config  # which names the engine that "auto" took
    if config != run.config:
        run = Run(folder, config)
        cluster.lead(run.write_config)
    cluster.lead(run.claim, env)
    scene = config.scene or env.task.scene
    print(f"training {config.task} in {scene}, with physics {config.physics}; the run is {folder}", flush=True)
    try:
        params = train(run, loop, began)
        scores, poses = evaluate(env, loop, params, config.seed, EPISODES, blind=False)
        cluster.lead(report, scores, folder / "eval.json")
        video.write(env, poses, folder / "videos" / "final.mp4")
    except OSError as error:
        raise UserError(f"{error}; if the disk is full, make room, then use --out {folder} --resume") from None
    print(f"finished in {time.monotonic() - began:.0f} s; the run is {folder}")
