"""Training in a run folder, with the logs and checkpoints that let it survive being stopped."""

import contextlib
import signal
import time
import warnings
from collections.abc import Iterator
from types import FrameType

import jax
import numpy as np
from jaxtyping import PyTree

from train import cluster
from train.loops.base import Loop, Progress
from train.loops.meters import Timers
from train.loops.progress import progress_bar
from train.loops.rollout import Worlds
from train.runs import checkpoints, schema
from train.runs.logs import Log
from train.runs.run import Run

_KILLED_BY_SIGNAL = 128  # a shell's exit status for that, before the signal's number is added


def train(run: Run, loop: Loop, began: float) -> PyTree:
    """Train from the run's newest checkpoint, or else from the start.

    Args:
        run: The run's folder and flags.
        loop: The learner and its worlds.
        began: The `time.monotonic()` at which the command started, from which "perf/elapsed" counts.

    Returns:
        The last parameters.

    Raises:
        SystemExit: After saving a checkpoint, on Ctrl-C or SIGTERM.
    """
    config = run.config
    steps_per_iteration = config.worlds * config.rollout
    last_step = config.iterations * steps_per_iteration
    step, progress = restore(run, loop)
    cluster.lead(run.write_config)  # its files may have moved, and have just proved to be the same
    if step >= last_step:
        print("the run has taken all its steps; scoring it again", flush=True)
        return progress.learner.params

    timers = Timers()
    saved_at = time.monotonic()
    with _leaders_log(run, step) as log, progress_bar(last_step) as advance, _stop_signals() as signals:
        if log is not None:
            began -= log.last.get("perf/elapsed", 0)
        for iteration in range(step // steps_per_iteration, config.iterations):
            progress, row = loop.iterate(progress, iteration, timers)
            step = (iteration + 1) * steps_per_iteration
            cluster.lead(Log.add, log, row | {"perf/elapsed": time.monotonic() - began})
            advance(step, row)

            # Save if one more iteration would leave more than `save_every` seconds unsaved.
            iteration_seconds = steps_per_iteration / row["perf/steps_per_second"]
            due_here = time.monotonic() - saved_at + iteration_seconds > config.save_every
            stop_signal, due = cluster.largest(max(signals, default=0), due_here)
            if stop_signal or due or step == last_step:
                saved_at = time.monotonic()
                cluster.lead(Log.sync, log)
                checkpoints.save(run, step, snapshot(progress, loop.save()))
            if stop_signal:
                print(f"saved step {step}; go on with --out {run.folder} --resume", flush=True)
                raise SystemExit(_KILLED_BY_SIGNAL + stop_signal)
    _print_time_shares(timers)
    return progress.learner.params


def restore(run: Run, loop: Loop) -> tuple[int, Progress]:
    """The step and the progress of the newest whole checkpoint, or step 0 and a fresh start."""
    empty_replay = loop.open(run.folder)
    checkpoint = cluster.lead(checkpoints.load_for_resuming, run)
    loop.compile_soon()
    fresh = loop.start()
    if checkpoint is None:
        loop.restore(empty_replay)
        return 0, fresh

    stored = schema.read_snapshot(checkpoint, snapshot(fresh, empty_replay), run.folder)
    loop.restore(stored.replay)
    device_count = checkpoint.manifest.devices
    if device_count != jax.device_count():
        warnings.warn(
            f"the run had {device_count} devices, so from here its numbers will differ a little", stacklevel=1
        )
    print(f"resuming from step {checkpoint.step}", flush=True)
    learner = fresh.learner._replace(params=stored.params, optimizer=stored.optimizer)
    worlds = Worlds(state=stored.state, obs=stored.obs, totals=stored.totals)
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
    )


def _leaders_log(run: Run, step: int) -> contextlib.AbstractContextManager[Log | None]:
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

    def note(number: int, _: FrameType | None) -> None:
        received.append(number)
        signal.signal(number, earlier_handlers[signal.Signals(number)])

    earlier_handlers = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)
