"""Checkpoints on disk: a folder for each of the last two steps.

    STEP/arrays.npz           every array, under the names of schema.py
    STEP/manifest/metadata    JSON with the format, what the arrays are of, and a digest of both

Every later format must keep that JSON's "format" where it is, so that earlier releases can tell it from damage.
"""

import hashlib
import io
import json
import shutil
import time
import warnings
from pathlib import Path

import jax
import msgspec
import numpy as np

from render.common import devices
from render.common.errors import UserError, one_line
from render.common.files import DRAFTS, drafted, write_json
from train import cluster
from train.config import Config
from train.networks.choice import BUILT_IN
from train.runs import migrations, schema
from train.runs.schema import Checkpoint, Manifest, Snapshot
from train.runs.stored import StoredRun

_STEPS_KEPT = 2
_ARRAYS = "arrays.npz"
_MANIFEST = "manifest/metadata"


class NewerFormatError(UserError):
    """Checkpoint from a later release. It is whole, so it must be neither passed over nor set aside."""


def steps(folder: Path) -> list[int]:
    """List the steps that are saved in a checkpoints folder, the newest first."""
    return sorted((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), reverse=True)


def save(run: StoredRun, step: int, snapshot: Snapshot) -> None:
    """Save a checkpoint. Every process must call this, since each holds some of the worlds."""
    arrays = devices.fetch(schema.to_arrays(snapshot))
    cluster.lead(write, run.checkpoints, Checkpoint(step, manifest_of(run.config), arrays))


def manifest_of(config: Config) -> Manifest:
    network = config.network.network if config.network.network in BUILT_IN else schema.CUSTOM
    return Manifest(
        network=network, learner=config.learner.algo, engine=config.world.physics, devices=jax.device_count()
    )


def write(folder: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint whose arrays are on the host, and remove old and unfinished ones."""
    for unfinished in folder.glob(DRAFTS):
        shutil.rmtree(unfinished)
    manifest = checkpoint.manifest.to_json()
    with drafted(folder / str(checkpoint.step)) as draft:
        (draft / _MANIFEST).parent.mkdir(parents=True)
        np.savez(draft / _ARRAYS, allow_pickle=False, **checkpoint.arrays)
        write_json(draft / _MANIFEST, manifest | {"sha256": _digest(manifest, (draft / _ARRAYS).read_bytes())})
    for step in steps(folder)[_STEPS_KEPT:]:
        shutil.rmtree(folder / str(step))


def load(run: StoredRun) -> Checkpoint | None:
    """Load the newest checkpoint that is whole, if there is one. Damaged ones are passed over with a warning."""
    for step in steps(run.checkpoints):
        try:
            return _read(run, step)
        except NewerFormatError:
            raise
        except Exception as error:  # tensorstore, which reads older formats, raises many kinds
            path = run.checkpoints / str(step)
            warnings.warn(f"checkpoint {path} is damaged and is passed over ({one_line(error)[:160]})", stacklevel=1)
    return None


def load_for_resuming(run: StoredRun) -> Checkpoint | None:
    """Load as `load` does, but set the damaged checkpoints aside, since training will save those steps again."""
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
    folder = run.checkpoints / str(step)
    if not (folder / _MANIFEST).exists():
        return migrations.read_format_1(folder, run.config)
    manifest = json.loads((folder / _MANIFEST).read_bytes())
    if manifest["format"] > schema.FORMAT:
        raise NewerFormatError(
            f"{folder}: checkpoint format {manifest['format']}, "
            f"and this mjxsim reads formats up to {schema.FORMAT}; upgrade mjxsim"
        )
    npz = migrations.npz_of_format_2(folder) if manifest["format"] == 2 else (folder / _ARRAYS).read_bytes()
    stored_digest = manifest.pop("sha256")
    if stored_digest != _digest(manifest, npz):
        raise ValueError("its digest does not match")
    return Checkpoint(step, msgspec.convert(manifest, Manifest), dict(np.load(io.BytesIO(npz))))


def _digest(manifest: dict[str, str | int], npz: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + npz).hexdigest()
