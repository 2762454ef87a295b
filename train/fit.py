"""`fit`: training from Python. `mjxsim train` is a thin layer over it."""

import contextlib
import functools
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import mjxsim
from render.common.cache import cache_compiled_programs
from render.common.errors import UserError, require_extra
from render.common.files import write_json
from render.common.progress import waiting
from train import cluster
from train.config import checked_settings
from train.loop import stopping
from train.loop.base import Loop
from train.loop.build import prepare
from train.loop.checkpointing import Saver, restore
from train.loop.episodes import Episode, play_in_each
from train.loop.metrics import Timers
from train.loop.video import EPISODES_SHOWN, WORLDS_SHOWN, Videos
from train.networks import Params
from train.opening import opened
from train.run import Run
from train.runs import best, objects, wandb_log
from train.runs.logs import Log, Row, read_rows
from train.runs.stored import StoredRun
from train.runs.trials import has_learned
from train.scoring import report

_KILLED_BY_SIGNAL = 128  # a shell's exit status for that, before the signal's number is added

Callback = Callable[[Row], object]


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
            `scene` may be a `mjxsim.Scene` or a list of files, `network` a Flax module (Linen or NNX), `init` a `Run`,
            and `option` a dict.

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
        require_extra("wandb", "--wandb", "wandb")
    if isinstance(flags.get("init"), Run):
        flags["init"] = flags["init"].folder
    settings, given = objects.separate(flags | {"task": task})
    settings = checked_settings(settings)
    cache_compiled_programs()

    with cluster.joined(coordinator, num_processes, process_id), contextlib.ExitStack() as held:
        run = cluster.lead(held.enter_context, opened(None if out is None else Path(out), resume, settings, given))
        folder = run.folder
        given = objects.load(folder, run.config.flags, given)
        # Until a row is logged, the scene may change, and with it the engine that is right.
        may_choose_again = resume and settings.get("physics", "auto") == "auto" and cluster.lead(_is_mendable, run)
        has_changed = functools.partial(cluster.lead, run.may_have_changed) if may_choose_again else None
        loop = prepare(run.config, time_phases, given, has_changed)
        held.callback(loop.close)
        if not resume:
            for env in loop.envs:
                env.task.check(env.sim.scene)
        if loop.config != run.config:  # It names the engine that "auto" took.
            run = StoredRun(folder, loop.config)
            cluster.lead(run.write_config)
        cluster.lead(run.claim, loop.envs)

        world = run.config.world
        scene = ", ".join((world.scene or loop.env.task.scene, *world.other_scenes))
        print(f"training {world.task} in {scene}, with physics {world.physics}; the run is {folder}", flush=True)
        callbacks = [on_iteration] if on_iteration and cluster.leads() else []
        if wandb and cluster.leads():
            callbacks.append(held.enter_context(wandb_log.logging_to(wandb, run)))
        videos = Videos(*loop.envs)
        try:
            step, params = train(run, loop, began, videos, callbacks)
            episodes = _play(loop, params, report.EPISODES)
            scores = report.scores_of(map(report.row_of, episodes), blind=False, step=step)
            print(report.success_line(scores), flush=True)
            cluster.lead(write_json, folder / "eval.json", scores)
            cluster.lead(videos.write, episodes[:EPISODES_SHOWN], folder / "videos" / "final.mp4")
        except OSError as error:
            raise UserError(f"{error}; if the disk is full, make room, then use --out {folder} --resume") from error
        print(f"finished in {time.monotonic() - began:.0f} s; the run is {folder}")
    return Run(run, run.config, given, _trained_by=loop)


def train(
    run: StoredRun, loop: Loop, began: float, videos: Videos, callbacks: Sequence[Callback] = ()
) -> tuple[int, Params]:
    """Train from the run's newest checkpoint, or else from the start.

    Args:
        run: The run's folder and flags.
        loop: The learner and its worlds.
        began: The `time.monotonic()` at which the command started, from which "perf/elapsed" counts.
        videos: Draws the videos of `--video-every`.
        callbacks: The leader's, each of which is given every row of metrics.

    Returns:
        The last step and its parameters.

    Raises:
        KeyboardInterrupt: After saving a checkpoint, on Ctrl-C.
        SystemExit: Likewise on SIGTERM.
    """
    config = run.config
    steps_per_iteration = config.learner.worlds * config.learner.rollout
    last_step = config.learner.iterations * steps_per_iteration
    step, progress = restore(run, loop)
    cluster.lead(run.write_config)  # Its files may have moved, and have just proved to be the same.
    if step >= last_step:
        print("the run has taken all its steps; scoring it again. To go on, give more --steps", flush=True)
        return step, progress.learner.params
    if cluster.lead(_had_learned, run, step):
        print("the run has learned; scoring it again. To go on, give --stop-at 0 or more --steps", flush=True)
        return step, progress.learner.params

    timers = Timers()
    saver = Saver(run, loop)
    filmed_at = time.monotonic()
    success = "-"  # of the latest episodes: the few that end in one rollout may be just those that failed early
    with _leaders_log(run, step) as log, waiting("training") as wait, _stop_signals() as signals:
        if log is not None and log.rows:
            began -= log.rows[-1].get("perf/elapsed", 0)
        for iteration in range(step // steps_per_iteration, config.learner.iterations):
            acting = progress.learner.params
            progress, row = loop.iterate(progress, iteration, timers)
            if cluster.lead(_is_trial_due, log, row, loop):
                row |= stopping.trial(loop, progress.learner.params, iteration)
            if has_learned([row], config.learner):
                last_step = step + steps_per_iteration
            score = cluster.lead(_log_and_score, log, row, began)
            saver.consider(score, step, acting)
            step += steps_per_iteration
            speed = row["perf/steps_per_second"]
            success = f"{score[0]:.0%}" if score else success
            wait.count(step, last_step, f"steps, success in training {success}, {speed:.0f} steps/s")
            failure = _call_back(callbacks, log)

            # Save if one more iteration would leave more than `save_every` seconds unsaved.
            stop_signal, failed, save_due, video_due = cluster.largest(
                max(signals, default=0),
                failure is not None,
                time.monotonic() - saver.saved_at + steps_per_iteration / speed > config.output.save_every,
                0 < config.output.video_every < time.monotonic() - filmed_at,
            )
            is_interrupted = stop_signal or failed
            is_finite = math.isfinite(row.get("train/grad_norm", 0))  # or it would push out the last good checkpoints
            if is_interrupted or step == last_step or (save_due and is_finite):
                cluster.lead(Log.sync, log)
                saver.save(step, progress)
            if is_interrupted:
                print(f"saved step {step}; go on with --out {run.folder} --resume", flush=True)
                raise failure or _interruption(stop_signal)
            if step == last_step:
                break
            if video_due:
                episodes = _play(loop, progress.learner.params, min(config.learner.worlds, WORLDS_SHOWN))
                cluster.lead(videos.write, episodes, run.folder / "videos" / f"step-{step}.mp4")
                filmed_at = time.monotonic()
    if has_learned([row], config.learner):
        print(f"stopped at step {step}, since {row['trial/success_rate']:.0%} of a trial's fresh episodes succeeded")
    _print_time_shares(timers)
    return step, progress.learner.params


def _play(loop: Loop, params: Params, count: int) -> list[Episode]:
    """Play the first episodes that every policy is scored on, in the rollout that training has compiled."""
    with waiting("scoring"):
        return sorted(play_in_each(loop.rollouts, params, 0, range(count)), key=lambda episode: episode.number)


def _had_learned(run: StoredRun, step: int) -> bool:
    return has_learned([row for row in read_rows(run.folder) if row["step"] <= step], run.config.learner)


def _is_trial_due(log: Log, row: Row, loop: Loop) -> bool:
    return stopping.is_trial_due([*log.rows, row], loop.config.learner, loop.env.task.max_steps)


def _is_mendable(run: StoredRun) -> bool:
    """Tell whether a run got an engine and logged nothing. Before it is claimed, its engine is the user's choice."""
    return run.is_claimed and not read_rows(run.folder)


def _log_and_score(log: Log, row: Row, began: float) -> best.Score | None:
    log.add(row | {"perf/elapsed": time.monotonic() - began})
    return best.recent_score(log.rows)


def _call_back(callbacks: Sequence[Callback], log: Log | None) -> Exception | None:
    """Give the newest row to each callback. An error is returned, to be raised once the run is saved."""
    try:
        for callback in callbacks:
            assert log is not None
            callback(dict(log.rows[-1]))
    except Exception as error:
        return error
    return None


def _interruption(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(_KILLED_BY_SIGNAL + number)


def _leaders_log(run: StoredRun, step: int) -> contextlib.AbstractContextManager[Log | None]:
    if cluster.leads():
        return contextlib.closing(Log(run.folder, step))
    return contextlib.nullcontext()


def _print_time_shares(timers: Timers) -> None:
    total = sum(timers.totals.values())
    if total:
        shares = [f"{phase} {seconds / total:.0%}" for phase, seconds in timers.totals.items()]
        print("time after compiling:", ", ".join(shares))


@contextlib.contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Collect the first Ctrl-C or SIGTERM in a list. A second one acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # which alone may handle signals
        yield received
        return

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)
        signal.signal(number, earlier_handlers[signal.Signals(number)])

    earlier_handlers = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
