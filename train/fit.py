"""Training in a run folder, so that it survives being stopped."""

import contextlib
import signal
import time
import warnings
from collections.abc import Iterator
from typing import Any

import jax

from render.support.errors import UserError
from train import cluster
from train.loops.base import Loop, Progress
from train.loops.meters import Timers
from train.loops.progress import progress_bar
from train.loops.rollout import Worlds
from train.runs import checkpoints
from train.runs.logs import Log
from train.runs.run import Run


def train(run: Run, loop: Loop, began: float) -> Any:
    """Carry on from the newest checkpoint, or else from the start. Returns the last parameters."""
    config, timers = run.config, Timers()
    count = config.worlds * config.rollout
    step, progress = _restored(run, loop)
    cluster.lead(run.write_config)  # its files may have moved, and by now have proved to be the same
    total, saved = config.iterations * count, time.monotonic()
    if step >= total:
        print("the run has taken all its steps; scoring it again", flush=True)
        return progress.learner.params
    opened: Any = contextlib.closing(Log(run.folder, step)) if cluster.leads() else contextlib.nullcontext()
    with opened as log, progress_bar(total) as advance, _stop_requests() as stops:
        began -= log.last.get("perf/elapsed", 0) if log else 0
        for iteration in range(step // count, config.iterations):
            progress, row = loop.iterate(progress, iteration, timers)
            cluster.lead(Log.add, log, row | {"perf/elapsed": time.monotonic() - began})
            advance(step := (iteration + 1) * count, row)
            next_takes = count / row["perf/steps_per_second"]
            stop, due = cluster.largest(
                max(stops, default=0), time.monotonic() - saved + next_takes > config.save_every
            )
            if stop or due or step == total:
                saved = time.monotonic()
                cluster.lead(Log.sync, log)
                checkpoints.save(run.checkpoints, step, progress.learner.params, _rest(progress) | loop.save())
            if stop:
                print(f"saved step {step}; go on with --out {run.folder} --resume", flush=True)
                raise SystemExit(128 + stop)
    if spent := sum(timers.totals.values()):
        print("time after compiling:", ", ".join(f"{phase} {t / spent:.0%}" for phase, t in timers.totals.items()))
    return progress.learner.params


def _rest(progress: Progress) -> dict[str, Any]:
    learner, (state, obs, totals) = progress
    return dict(optimizer=learner.optimizer, state=state, obs=obs, totals=totals, devices=jax.device_count())


def _newest(run: Run) -> Any:
    """The newest checkpoint that is whole, if any. Later ones are set aside."""
    saved = checkpoints.load(run.checkpoints)
    step = saved[0] if saved else 0
    if saved is None and (len(checkpoints.steps(run.checkpoints)) > 1 or (run.folder / "eval.json").exists()):
        raise UserError(
            f"{run.folder}: no checkpoint can be read, and starting over would erase the logs; use a new --out"
        )
    for damaged in (later for later in checkpoints.steps(run.checkpoints) if later > step):
        (run.checkpoints / str(damaged)).rename(run.checkpoints / f"{damaged}.damaged-{int(time.time())}")
    return saved


def _restored(run: Run, loop: Loop) -> tuple[int, Progress]:
    own = loop.open(run.folder)
    saved = cluster.lead(_newest, run)
    loop.compile_soon()
    fresh = loop.start()
    if saved is None:
        loop.restore(own)
        return 0, fresh
    step = saved[0]
    params = checkpoints.matched(fresh.learner.params, saved[1], run.folder)
    rest = checkpoints.filled(_rest(fresh) | own, saved[2], run.folder)
    loop.restore(rest)
    if rest["devices"] != jax.device_count():
        warnings.warn(
            f"the run had {rest['devices']} devices, so from here its numbers will differ a little", stacklevel=1
        )
    print(f"resuming from step {step}", flush=True)
    learner = fresh.learner._replace(params=params, optimizer=rest["optimizer"])
    return step, Progress(learner, Worlds(rest["state"], rest["obs"], rest["totals"]))


@contextlib.contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collects the first Ctrl-C or SIGTERM. A second one acts at once."""
    stops: list[int] = []

    def note(number: int, _: Any) -> None:
        stops.append(number)
        signal.signal(number, before[signal.Signals(number)])

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stops
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
