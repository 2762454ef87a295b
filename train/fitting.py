"""`fit`: training from Python. `mjxsim train` is a thin layer over it."""

import contextlib
import dataclasses
import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mjxsim
from render.support.cli import cache_compiled_programs
from render.support.errors import UserError
from train import cluster, launch
from train.defaults import checked_settings
from train.loops.build import prepare
from train.loops.video import Videos
from train.run import Prepared, Run
from train.runs import objects, wandb_log
from train.runs.folders import write_json
from train.runs.logs import Row, read_rows
from train.scoring.report import EPISODES, row_of, scores_of, success_line
from train.scoring.trained import TrainedPlayer
from train.training import train


def fit(
    task: str | mjxsim.Task | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    on_iteration: Callable[[Row], object] | None = None,
    wandb: str | None = None,
    time_phases: bool = False,
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    **flags: Any,
) -> Run:
    """Train a policy, score it and draw its video.

    Args:
        task: A `mjxsim.Task`, a built-in task's name or "file.py:Class". By default it is "reach", or the task of the
            run that is resumed or fine-tuned.
        out: The run's folder, which must be new or empty; by default the first runs/TASK-N that is unused.
        resume: Carry on the run in `out`. With more `steps`, that makes a finished run longer.
        on_iteration: Called with each row of metrics.jsonl. If it raises an error, the run is saved and stops.
        wandb: Also log to this Weights & Biases project.
        time_phases: Log the times of the policy, the physics and the rendering apart.
        coordinator: For several processes, "HOST:PORT" where process 0 listens. Under srun it is not needed.
        num_processes: How many processes there are.
        process_id: Which process this is, from 0.
        **flags: Any other flag of `mjxsim train`, such as `algo="sac"` or `frame_stack=2`; None leaves one out. Also,
            `scene` may be a `mjxsim.Scene`, `network` a Flax module (Linen or NNX), `init` a `Run`, and `option`
            a dict.

    Returns:
        The finished run.

    Raises:
        ValueError: If a flag, the task or the network is wrong, or the run cannot learn.
        KeyboardInterrupt: On Ctrl-C, once a checkpoint is saved.
    """
    began = time.monotonic()
    if resume and out is None:
        raise UserError("--resume needs --out RUN")
    if wandb:
        wandb_log.require_installed()
    if isinstance(flags.get("init"), Run):
        flags["init"] = flags["init"].folder
    settings, given = objects.separate(flags | {"task": task})
    settings = checked_settings(settings)
    cache_compiled_programs()

    with cluster.joined(coordinator, num_processes, process_id), contextlib.ExitStack() as held:
        opening = launch.opened(None if out is None else Path(out), resume, settings, given)
        stored = cluster.lead(held.enter_context, opening)
        given = objects.load(stored.folder, stored.config, given)
        # Until a row is logged, the scene may change, and with it the engine that is right.
        may_choose_again = settings.get("physics", "auto") == "auto" and not cluster.lead(_has_rows, stored.folder)
        has_changed = functools.partial(cluster.lead, stored.may_have_changed) if resume and may_choose_again else None
        env, loop = prepare(stored.config, time_phases, given, has_changed)
        held.callback(loop.close)
        if loop.config != stored.config:  # it names the engine that "auto" took
            stored = dataclasses.replace(stored, config=loop.config)
            cluster.lead(stored.write_config)
        cluster.lead(stored.claim, env)

        config = stored.config
        folder = stored.folder
        scene = config.scene or env.task.scene
        print(f"training {config.task} in {scene}, with physics {config.physics}; the run is {folder}", flush=True)
        callbacks = [on_iteration] if on_iteration and cluster.leads() else []
        if wandb and cluster.leads():
            callbacks.append(held.enter_context(wandb_log.logging_to(wandb, stored)))
        videos = Videos(env)
        try:
            step, params = train(stored, loop, began, videos, callbacks)
            player = TrainedPlayer(env, loop, params)
            scores = scores_of(list(map(row_of, player.play(range(EPISODES))))) | {"blind": False, "step": step}
            print(success_line(scores), flush=True)
            cluster.lead(write_json, folder / "eval.json", scores)
            videos.write(player.poses, folder / "videos" / "final.mp4")
        except OSError as error:
            raise UserError(f"{error}; if the disk is full, make room, then use --out {folder} --resume") from error
        print(f"finished in {time.monotonic() - began:.0f} s; the run is {folder}")
    return Run(stored, config, given, _from_training=Prepared(env, loop))


def _has_rows(folder: Path) -> bool:
    return bool(read_rows(folder))
