"""Checkpointing: saving a loop's progress in a run, and restoring it."""

import time
import warnings

import jax
import numpy as np

from render.common import devices
from render.common.errors import UserError
from render.common.progress import waiting
from train import cluster
from train.loop import warm_start
from train.loop.base import Loop, Progress
from train.networks import Params
from train.runs import best, checkpoints, schema
from train.runs.stored import StoredRun


class Saver:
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


def restore(run: StoredRun, loop: Loop) -> tuple[int, Progress]:
    """Return the step and the progress of the newest whole checkpoint, or step 0 and a fresh start."""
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
    return checkpoint.step, Progress(learner, stored.scenes)


def snapshot(progress: Progress, replay: dict[str, np.ndarray]) -> schema.Snapshot:
    """Build the contents of a checkpoint. `replay` is what `Loop.open` or `Loop.save` gave."""
    return schema.Snapshot(progress.learner.params, progress.learner.optimizer, progress.scenes, replay)


def load_parameters(run: StoredRun, loop: Loop, checkpoint: str = "last") -> tuple[int, Params]:
    """Load the parameters of a run's policy.

    Args:
        run: The run, finished or not.
        loop: A loop for the run's learner. Its worlds, scene and physics may differ from the run's.
        checkpoint: "last" or "best".

    Returns:
        The checkpoint's step, and its parameters on the loop's devices.
    """
    stored = best.load(run.folder) if checkpoint == "best" else checkpoints.load(run)
    if stored is None:
        raise UserError(f"{run.folder}: the run has no usable {'best ' if checkpoint == 'best' else ''}checkpoint yet")
    params = schema.read_parameters(stored, loop.parameter_shapes(), run.folder)
    return stored.step, loop.replicate(params)
