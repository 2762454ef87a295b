"""Training in a run folder, with the logs and checkpoints that let it survive being stopped."""

import contextlib
import math
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FrameType

import jax
import numpy as np

from render.support import devices
from render.support.waiting import waiting
from train import cluster, warm_start
from train.loops.base import Loop, Progress
from train.loops.meters import Timers
from train.loops.progress import progress_bar
from train.loops.rollout import Worlds
from train.loops.video import Videos
from train.networks import Params
from train.runs import best, checkpoints, schema
from train.runs.logs import Log, Row
from train.runs.stored import StoredRun
from train.scoring.trained import TrainedPlayer

_KILLED_BY_SIGNAL = 128  # a shell's exit status for that, before the signal's number is added


def train(
    run: StoredRun, loop: Loop, began: float, videos: Videos, callbacks: Sequence[Callable[[Row], object]] = ()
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
    steps_per_iteration = config.worlds * config.rollout
    last_step = config.iterations * steps_per_iteration
    step, progress = restore(run, loop)
    cluster.lead(run.write_config)  # its files may have moved, and have just proved to be the same
    if step >= last_step:
        print("the run has taken all its steps; scoring it again. To go on, give more --steps", flush=True)
        return step, progress.learner.params

    timers = Timers()
    saver = _Saver(run, loop)
    filmed_at = time.monotonic()
    with _leaders_log(run, step) as log, progress_bar(last_step) as advance, _stop_signals() as signals:
        if log is not None and log.rows:
            began -= log.rows[-1].get("perf/elapsed", 0)
        for iteration in range(step // steps_per_iteration, config.iterations):
            acting = progress.learner.params
            doing = "taking" if timers.totals else "compiling and taking"
            with waiting(f"{doing} iteration {iteration + 1}", patient=True):
                progress, row = loop.iterate(progress, iteration, timers)
            saver.consider(cluster.lead(_log_and_score, log, row, began), step, acting)
            step += steps_per_iteration
            advance(step, row)
            failure = _call_back(callbacks, log)

            # Save if one more iteration would leave more than `save_every` seconds unsaved.
            iteration_seconds = steps_per_iteration / row["perf/steps_per_second"]
            stop_signal, failed, save_due, video_due = cluster.largest(
                max(signals, default=0),
                failure is not None,
                time.monotonic() - saver.saved_at + iteration_seconds > config.save_every,
                0 < config.video_every < time.monotonic() - filmed_at,
            )
            stopping = stop_signal or failed
            is_finite = math.isfinite(row.get("train/grad_norm", 0))  # or it would push out the last good checkpoints
            if stopping or step == last_step or (save_due and is_finite):
                cluster.lead(Log.sync, log)
                saver.save(step, progress)
            if stopping:
                print(f"saved step {step}; go on with --out {run.folder} --resume", flush=True)
                raise failure or _interruption(stop_signal)
            if video_due and step < last_step:
                poses = TrainedPlayer(loop.env, loop, progress.learner.params).play_batch([0]).poses
                videos.write(poses, run.folder / "videos" / f"step-{step}.mp4", clips=1)
                filmed_at = time.monotonic()
    _print_time_shares(timers)
    return step, progress.learner.params


class _Saver:
    """Saves checkpoints, and with each the best parameters so far. Every process must call its methods."""

    def __init__(self, run: StoredRun, loop: Loop) -> None:
        self._run = run
        self._loop = loop
        self._best_score = cluster.lead(best.stored_score, run.folder)
        self._unsaved_best: tuple[int, Params] | None = None
        self.saved_at = time.monotonic()

    def consider(self, score: best.Score | None, step: int, params: Params) -> None:
        """Take note of the parameters of this step, whose episodes have just been scored."""
        if score is not None and (self._best_score is None or score > self._best_score):
            self._best_score = score
            self._unsaved_best = (step, params)

    def save(self, step: int, progress: Progress) -> None:
        self.saved_at = time.monotonic()
        with waiting("saving a checkpoint"):
            if self._unsaved_best is not None:
                best_step, params = self._unsaved_best
                arrays = devices.fetch(schema.parameter_arrays(params))
                checkpoint = schema.Checkpoint(best_step, checkpoints.manifest_of(self._run.config), arrays)
                cluster.lead(best.save, self._run.folder, checkpoint, self._best_score)
                self._unsaved_best = None
            checkpoints.save(self._run, step, snapshot(progress, self._loop.save()))


def _log_and_score(log: Log, row: Row, began: float) -> best.Score | None:
    log.add(row | {"perf/elapsed": time.monotonic() - began})
    return best.recent_score(log.rows)


def _call_back(callbacks: Sequence[Callable[[Row], object]], log: Log | None) -> Exception | None:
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


def restore(run: StoredRun, loop: Loop) -> tuple[int, Progress]:
    """The step and the progress of the newest whole checkpoint, or step 0 and a fresh start."""
    with waiting("reading the checkpoint or the recording"):
        empty_replay = loop.open(run.folder)
        checkpoint = cluster.lead(checkpoints.load_for_resuming, run)
    if checkpoint is None:
        initial = cluster.lead(warm_start.initial_arrays, run.config, loop.parameter_shapes())
    loop.compile_soon()
    fresh = loop.start()
    if checkpoint is None:
        loop.restore(empty_replay)
        params = schema.replace_parameters(fresh.learner.params, initial)
        return 0, fresh._replace(learner=loop.with_parameters(fresh.learner, params))

    stored = schema.read_snapshot(checkpoint, snapshot(fresh, empty_replay), run.folder)
    with waiting("reading the replay buffer"):
        loop.restore(stored.replay)
    device_count = checkpoint.manifest.devices
    if device_count != jax.device_count():
        warnings.warn(
            f"the run had {device_count} devices, so from here its numbers will differ a little", stacklevel=1
        )
    print(f"resuming from step {checkpoint.step}", flush=True)
    learner = fresh.learner._replace(params=stored.params, optimizer=stored.optimizer)
    worlds = Worlds(state=stored.state, obs=stored.obs, totals=stored.totals, carry=stored.carry)
    return checkpoint.step, Progress(learner, worlds)


def snapshot(progress: Progress, replay: dict[str, np.ndarray]) -> schema.Snapshot:
    """The contents of a checkpoint. `replay` is what `Loop.open` or `Loop.save` gave."""
    return schema.Snapshot(
        params=progress.learner.params,
        optimizer=progress.learner.optimizer,
        state=progress.worlds.state,
        obs=progress.worlds.obs,
        totals=progress.worlds.totals,
        replay=replay,
        carry=progress.worlds.carry,
    )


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
