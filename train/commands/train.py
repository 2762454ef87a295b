"""`mjxsim train`, and its commands eval, export, plot and record."""

import argparse
import contextlib
import dataclasses
import importlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from render.support import cli
from render.support.errors import UserError
from train import cluster
from train.commands.evaluate import report
from train.config import Config, flag_of
from train.defaults import configure, resumed
from train.fit import train
from train.loops import video
from train.loops.build import prepare
from train.loops.scoring import EPISODES, evaluate
from train.runs.folders import is_free, locked
from train.runs.logs import read_rows
from train.runs.run import Run, unused_folder

_COMMANDS = {
    "eval": "train.commands.evaluate",
    "export": "train.commands.export",
    "plot": "train.commands.plot",
    "record": "train.commands.record",
}


def main(arguments: list[str]) -> None:
    if arguments and arguments[0] in _COMMANDS:
        return importlib.import_module(_COMMANDS[arguments[0]]).main(arguments[1:])
    if arguments and not arguments[0].startswith("-"):
        raise UserError(f"unknown command {arguments[0]!r}; use one of {', '.join(_COMMANDS)}, or only flags to train")
    began, flags = time.monotonic(), _parse(arguments)
    out, resume, time_phases = flags.pop("out"), flags.pop("resume"), flags.pop("time_phases")
    if resume and out is None:
        raise UserError("--resume needs --out RUN")
    with (
        cluster.joined(*map(flags.pop, ("coordinator", "num_processes", "process_id"))),
        contextlib.ExitStack() as held,
    ):
        _finish(cluster.lead(lambda: held.enter_context(_opened(out, resume, flags))), began, time_phases)
    return None


@contextlib.contextmanager
def _opened(out: str | None, resume: bool, flags: dict[str, Any]) -> Iterator[Run]:
    """The run, locked. With the flags of a run, --resume also starts it, so that a job can repeat one line."""
    folder = Path(out or unused_folder(flags.get("task", Config.task)))
    if resume and not (flags and is_free(folder)):
        run = Run.open(folder)
        with locked(folder):
            yield Run(folder, resumed(run.config, flags))
        return
    config, existed = configure(flags), folder.exists()
    _require_free(folder)
    with locked(folder):
        _require_free(folder)
        try:
            yield Run.create(folder, config)
        except Exception:
            if not read_rows(folder):  # a mistake leaves no run behind; the folder held nothing before
                for file in folder.iterdir():
                    file.unlink()
                if not existed:
                    folder.rmdir()
            raise


def _require_free(folder: Path) -> None:
    if not is_free(folder):
        raise UserError(f"--out {folder} is not empty, and a run is never overwritten; choose another, or add --resume")


def _parse(arguments: list[str]) -> dict[str, Any]:
    """Only the flags that were given."""
    about = "Train a policy from pixels. Tasks and learners set other defaults. "
    about += f"For a finished run, see: mjxsim train {'|'.join(_COMMANDS)} --help"
    parser = cli.Parser("mjxsim train", about)
    parser.add_argument("--out", help="the run's folder, which must be new or empty (default: runs/TASK-N)")
    parser.add_argument("--resume", action="store_true", help="carry on the run in --out")
    parser.add_argument("--time-phases", action="store_true", help="log the policy's, physics' and rendering's times")
    cluster.add_flags(parser)
    for field in dataclasses.fields(Config):
        whole = int if field.name == "seed" else cli.positive
        kinds: dict[Any, Any] = {int: {"type": whole}, float: {"type": cli.finite}, bool: {"action": "store_true"}}
        kinds[tuple[str, ...]] = {"action": "append"}
        text = field.metadata["help"] + f" (default: {field.default})" * bool(field.default)
        parser.add_argument(flag_of(field.name), default=argparse.SUPPRESS, help=text, **kinds.get(field.type, {}))
    return {name: tuple(x) if isinstance(x, list) else x for name, x in vars(parser.parse_args(arguments)).items()}


def _finish(run: Run, began: float, time_phases: bool) -> None:
    folder = run.folder
    config = run.config
    env, loop = prepare(config, time_phases)
    cluster.lead(run.claim, env)
    print(f"training {config.task} in {config.scene or env.task.scene}; the run is {folder}", flush=True)
    try:
        params = train(run, loop, began)
        scores, poses = evaluate(env, loop, params, config.seed, EPISODES, blind=False)
        cluster.lead(report, scores, folder / "eval.json")
        video.write(env, poses, folder / "videos" / "final.mp4")
    except OSError as error:
        raise OSError(f"{error}; if the disk is full, make room, then use --out {folder} --resume") from None
    print(f"finished in {time.monotonic() - began:.0f} s; the run is {folder}")
