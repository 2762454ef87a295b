"""Checkpoints on disk. Orbax's CheckpointManager lists the steps, saves each atomically and keeps the last two.

A step's folder has two items: "manifest", which is JSON with the format and a digest, and "arrays", which holds one
.npz. Every later format must keep the manifest's "format", so that this code can tell it from damage.
"""

import contextlib
import hashlib
import io
import json
import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from render.support import devices
from render.support.errors import UserError
from train import cluster
from train.config import Config
from train.networks.choice import BUILT_IN
from train.quiet import quiet
from train.runs import migrations, schema
from train.runs.schema import Checkpoint, Manifest, Snapshot
from train.runs.stored import StoredRun

_STEPS_KEPT = 2
_METADATA_BYTES = 1 << 20  # more than orbax writes beside the arrays


class NewerFormatError(UserError):
    """A checkpoint from a later release. It is whole, so it must be neither passed over nor set aside."""


def steps(folder: Path) -> list[int]:
    """The steps that are saved in a checkpoints folder, the newest first."""
    if not folder.is_dir():
        return []
    with _manager(folder) as manager:
        return sorted(manager.all_steps(), reverse=True)


def save(run: StoredRun, step: int, snapshot: Snapshot) -> None:
    """Save a checkpoint. Every process must call this, since each holds some of the worlds."""
    arrays = devices.fetch(schema.to_arrays(snapshot))
    cluster.lead(write, run.checkpoints, Checkpoint(step, manifest_of(run.config), arrays))


def manifest_of(config: Config) -> Manifest:
    network = config.network if config.network in BUILT_IN else schema.CUSTOM
    return Manifest(network=network, learner=config.algo, engine=config.physics, devices=jax.device_count())


def write(folder: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint whose arrays are on the host, and remove old and unfinished ones."""
    # One .npz holds them all, because there are hundreds of small arrays, and orbax refuses the empty ones.
    buffer = io.BytesIO()
    np.savez(buffer, **checkpoint.arrays)  # type: ignore[arg-type]
    npz = np.frombuffer(buffer.getbuffer(), np.uint8)
    manifest = checkpoint.manifest.to_json()
    items = ocp.args.Composite(
        manifest=ocp.args.JsonSave(manifest | {"sha256": _digest(manifest, npz)}),
        arrays=ocp.args.StandardSave({"npz": npz}),
    )

    folder.mkdir(exist_ok=True)
    _require_disk_space(folder.parent, npz.nbytes + _METADATA_BYTES)
    try:
        with _manager(folder, writing=True) as manager:
            manager.save(checkpoint.step, args=items, force=True)
    except Exception as error:  # orbax raises many kinds
        raise OSError(f"{folder}: cannot save a checkpoint ({_one_line(error)})") from None


def load(run: StoredRun) -> Checkpoint | None:
    """The newest checkpoint that is whole, if there is one. Damaged ones are passed over with a warning."""
    for step in steps(run.checkpoints):
        try:
            return _read(run, step)
        except NewerFormatError:
            raise
        except Exception as error:  # orbax raises many kinds
            path = run.checkpoints / str(step)
            warnings.warn(f"checkpoint {path} is damaged and is passed over ({_one_line(error)})", stacklevel=1)
    return None


def load_for_resuming(run: StoredRun) -> Checkpoint | None:
    """As `load`, but set the damaged checkpoints aside, since training will save those steps again."""
    checkpoint = load(run)
    saved_steps = steps(run.checkpoints)
    got_far = len(saved_steps) > 1 or (run.folder / "eval.json").exists()
    if checkpoint is None and got_far:
        raise UserError(
            f"{run.folder}: no checkpoint can be read, and starting over would erase the logs; use a new --out"
        )
    for step in saved_steps:
        if checkpoint is None or step > checkpoint.step:
            damaged = run.checkpoints / str(step)
            damaged.rename(damaged.with_name(f"{step}.damaged-{int(time.time())}"))
    return checkpoint


def _read(run: StoredRun, step: int) -> Checkpoint:
    step_folder = run.checkpoints / str(step)
    with _manager(run.checkpoints) as manager:
        if not (step_folder / "manifest").exists():
            return migrations.read_format_1(step_folder, run.config, _leader_alone())
        manifest = manager.restore(step, args=ocp.args.Composite(manifest=ocp.args.JsonRestore()))["manifest"]
        if manifest["format"] > schema.FORMAT:
            raise NewerFormatError(
                f"{step_folder}: checkpoint format {manifest['format']}, "
                f"and this mjxsim reads formats up to {schema.FORMAT}; upgrade mjxsim"
            )
        npz = manager.restore(step, args=ocp.args.Composite(arrays=ocp.args.StandardRestore()))["arrays"]["npz"]
    stored_digest = manifest.pop("sha256")
    if stored_digest != _digest(manifest, npz):
        raise ValueError("its digest does not match")
    return Checkpoint(step, Manifest.from_json(manifest), dict(np.load(io.BytesIO(npz.tobytes()))))


def _digest(manifest: dict[str, str | int], npz: np.ndarray) -> str:
    """Orbax does not notice every flipped bit."""
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    digest.update(npz.data)
    return digest.hexdigest()


def _require_disk_space(folder: Path, size: int) -> None:
    """A full disk shows here as a plain OSError. Inside orbax it leaves threads that print tracebacks."""
    with tempfile.TemporaryFile(dir=folder) as trial:
        trial.write(bytes(size))


class _Manager(ocp.CheckpointManager):
    def reached_preemption(self, step: int) -> bool:
        """Orbax 0.11, which the export extra installs, would ask JAX's preemption service. A job has that off."""
        return False


@contextlib.contextmanager
def _manager(folder: Path, writing: bool = False) -> Iterator[ocp.CheckpointManager]:
    processes = _leader_alone()
    options = ocp.CheckpointManagerOptions(
        max_to_keep=_STEPS_KEPT,
        create=False,
        cleanup_tmp_directories=writing,  # a reader may be looking at a run that is in the middle of a save
        enable_async_checkpointing=False,
        lightweight_initialize=True,  # or one step's damaged metadata would make them all unreadable
        save_root_metadata=False,
        multiprocessing_options=processes,
    )
    handlers = {
        "manifest": ocp.JsonCheckpointHandler(multiprocessing_options=processes),
        "arrays": ocp.StandardCheckpointHandler(multiprocessing_options=processes),
    }
    # Orbax logs, through absl, each failure that it also raises.
    with (
        quiet("absl", below=logging.CRITICAL),
        _Manager(folder.absolute(), options=options, item_handlers=handlers) as manager,
    ):
        yield manager


def _leader_alone() -> ocp.options.MultiprocessingOptions:
    """Only the first process touches the run's files, so orbax must not wait for the others."""
    return ocp.options.MultiprocessingOptions(active_processes={0} if jax.process_count() > 1 else None)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:160]
