"""Checkpoints. Each is an orbax folder named by its step, holding the policy, everything else, and a digest of both."""

import hashlib
import io
import logging
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from render.support import devices
from render.support.errors import UserError
from train import cluster

_KEPT = 2
logging.getLogger("absl").setLevel(logging.CRITICAL)  # orbax logs each failure that it also raises


def _named(tree: Any) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def _is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _digest(params: Any, rest: np.ndarray) -> np.ndarray:
    digest = hashlib.sha256(rest.data)
    for leaf in jax.tree.leaves(params):
        digest.update(np.asarray(leaf).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def steps(folder: Path) -> list[int]:
    """The newest first."""
    return sorted((int(path.name) for path in folder.glob("*") if path.name.isdecimal()), reverse=True)


def save(folder: Path, step: int, params: Any, rest: Any) -> None:
    """`rest` goes into one .npz, because it has hundreds of small arrays, some empty, which orbax refuses."""
    arrays = {name: jax.random.key_data(x) if _is_key(x) else x for name, x in _named(rest).items()}
    cluster.lead(_write, folder, step, *devices.fetch((params, arrays)))


def _checkpointer() -> ocp.Checkpointer:
    alone = ocp.options.MultiprocessingOptions(active_processes={0} if jax.process_count() > 1 else None)
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _write(folder: Path, step: int, params: Any, arrays: dict[str, Any]) -> None:
    np.savez(buffer := io.BytesIO(), **arrays)
    packed = np.frombuffer(buffer.getbuffer(), np.uint8)
    folder.mkdir(exist_ok=True)
    for unfinished in folder.glob("*orbax-checkpoint-tmp*"):
        shutil.rmtree(unfinished)
    # A full disk shows here as a plain OSError. Inside orbax it leaves threads that print tracebacks.
    with tempfile.TemporaryFile(dir=folder.parent) as room:
        room.write(bytes(packed.nbytes + sum(leaf.nbytes for leaf in jax.tree.leaves(params)) + (1 << 20)))
    try:
        with _checkpointer() as checkpointer:
            tree = {"agent": params, "rest": packed, "digest": _digest(params, packed)}
            checkpointer.save((folder / str(step)).absolute(), tree, force=True)
    except Exception as error:  # orbax raises many kinds
        raise OSError(f"{folder}: cannot save a checkpoint ({str(error)[:160]})") from None
    for old in steps(folder)[_KEPT:]:
        # Renamed first, so that a kill cannot leave half a checkpoint under a whole one's name.
        shutil.rmtree((folder / str(old)).rename(folder / f"{old}.orbax-checkpoint-tmp-old"))


def load(folder: Path) -> tuple[int, Any, dict[str, np.ndarray]] | None:
    """The step, parameters and other arrays of the newest checkpoint that is whole."""
    for step in steps(folder):
        try:
            with _checkpointer() as checkpointer:
                tree = checkpointer.restore((folder / str(step)).absolute())
            if (tree["digest"] != _digest(tree["agent"], tree["rest"])).any():
                raise UserError("its digest does not match")
            return step, tree["agent"], dict(np.load(io.BytesIO(tree["rest"].tobytes())))
        except Exception as error:  # orbax raises many kinds
            reason = " ".join(str(error).split())[:100]
            warnings.warn(f"checkpoint {folder / str(step)} is damaged and is passed over ({reason})", stacklevel=1)
    return None


def filled(like: Any, arrays: dict[str, np.ndarray], owner: Path) -> Any:
    """The pytree `like`, with its values taken from `arrays` and placed on the same devices."""

    def fill(name: str, leaf: Any) -> Any:
        value: Any = arrays.get(name)
        value = jax.random.wrap_key_data(value) if value is not None and _is_key(leaf) else value
        if value is None or value.shape != np.shape(leaf):
            raise UserError(f"{owner}: saved with another shape of {name}; the task or the scene has changed")
        return devices.put(value, leaf.sharding) if isinstance(leaf, jax.Array) and leaf.committed else value

    return jax.tree.unflatten(jax.tree.structure(like), [fill(*item) for item in _named(like).items()])


def matched(like: Any, params: Any, owner: Path) -> Any:
    return filled(like, _named(params), owner)
