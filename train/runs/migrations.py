"""Migrations: checkpoints and pickles of earlier releases, read as today's. The stored files are never changed.

Checkpoints of formats 1 and 2 are in Orbax's layout, which is zarr arrays in TensorStore's OCDBT database. Format 2
holds today's .npz as one such array. Format 1 has no manifest: "agent" holds the parameters, "rest" is an .npz of all
other arrays, and "digest" covers both. Its .npz names each array as `jax.tree_util.keystr` prints its path.
"""

import ast
import hashlib
import io
import json
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from train.config import Config
from train.runs.schema import Arrays, Checkpoint, Manifest

# One key of a path: ['text'], [<flat index 0>], [0] or .attribute
_KEY = re.compile(
    r"""\[(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\]"""
    r"|\[(?:<flat index )?(?P<index>[^\]>]*)>?\]"
    r"|\.(?P<attribute>\w+)"
)

# How a path begins in format 1, and in format 2. The first match counts, and the rest of the path is kept.
_PREFIXES = {
    "state/sim/data/_impl": "engine/mjx",
    "state/sim/data": "physics/data",
    "state/sim/diverged": "physics/diverged",
    "state/sim/overflow": "physics/overflow",
    "state/sim/_leaves": "physics/model",
    "state/sim/_remainder": "physics/qpos_remainder",
    "state/memory": "task/memory",
    "state/look/visible": "look/visible",
    "state/look/color": "look/color",
    "state/steps": "episode/steps",
    "state/_key": "episode/key",
    "state/_delay": "episode/action_delay",
    "state/_actions": "episode/actions",
    "state/_stacks": "episode/frames",
    "obs": "observation",
    "totals": "totals",
    # On-policy learners: gradient clipping, then Adam and its schedule.
    "optimizer/inner_states/actor/inner_state/1/0": "optimizer/actor/adam",
    "optimizer/inner_states/actor/inner_state/1/1": "optimizer/actor/schedule",
    "optimizer/inner_states/critic/inner_state/1/0": "optimizer/critic/adam",
    "optimizer/inner_states/critic/inner_state/1/1": "optimizer/critic/schedule",
    # Learners with replay.
    "optimizer/target": "target",
    "optimizer/adam/inner_states/actor/inner_state/0": "optimizer/actor/adam",
    "optimizer/adam/inner_states/actor/inner_state/1": "optimizer/actor/schedule",
    "optimizer/adam/inner_states/rest/inner_state/0": "optimizer/critic/adam",
    "optimizer/adam/inner_states/rest/inner_state/1": "optimizer/critic/schedule",
    # TD3's actor, which accumulates gradients.
    "optimizer/adam/inner_states/actor/inner_state/inner_opt_state/0": "optimizer/actor/adam",
    "optimizer/adam/inner_states/actor/inner_state/inner_opt_state/1": "optimizer/actor/schedule",
    "optimizer/adam/inner_states/actor/inner_state/mini_step": "optimizer/actor/accumulator/pending",
    "optimizer/adam/inner_states/actor/inner_state/gradient_step": "optimizer/actor/accumulator/count",
    "optimizer/adam/inner_states/actor/inner_state/acc_grads": "optimizer/actor/accumulator/gradient",
    # The replay buffer and its samplers.
    "written": "replay/written",
    "data": "replay/data",
    "window": "replay/window",
    "order": "replay/order",
    "left": "replay/left",
    "priority": "replay/priority",
    "sums": "replay/sums",
    "most": "replay/most",
}


# Where pickled tasks, scenes and networks find what their modules held. Public names are in their packages.
_MOVED_MODULES = {
    **dict.fromkeys(("mjxsim.env_state", "mjxsim.factory"), "mjxsim"),
    **{f"mjxsim.{name}": f"mjxsim.env.{name}" for name in ("episodes", "task_checks")},
    **{f"mjxsim.scans.{name}": f"mjxsim.scans.colliders.{name}" for name in ("boxes", "floor", "surface")},
    **{f"mjxsim.scans.{name}": f"mjxsim.scans.free_space.{name}" for name in ("ground", "routes")},
    **dict.fromkeys(("train.datasets", "train.fitting", "train.scores"), "train"),
    **{f"mjxsim.tasks.{name}": f"mjxsim.tasks.controllers.{name}" for name in ("arm", "drive", "motions")},
    "mjxsim.adapters.gymnasium": "mjxsim.gym",
    "mjxsim.tasks.finding": "mjxsim.tasks",
}


class Unpickler(pickle.Unpickler):
    """Unpickler that follows the modules which have moved."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_MOVED_MODULES.get(module, module), name)


def npz_of_format_2(step_folder: Path) -> bytes:
    return _read_orbax(step_folder / "arrays")["npz",].tobytes()


def read_format_1(step_folder: Path, config: Config) -> Checkpoint:
    """Read a step's folder. Damage raises any error."""
    tree = _read_orbax(step_folder)
    parameters = {"/".join(["parameters", *path[1:]]): tree[path] for path in sorted(tree) if path[0] == "agent"}
    npz = tree["rest",].tobytes()
    digest = hashlib.sha256(b"".join([npz, *(array.tobytes() for array in parameters.values())]))
    if digest.digest() != tree["digest",].tobytes():
        raise ValueError("its digest does not match")

    rest = dict(np.load(io.BytesIO(npz)))
    device_count = int(rest.pop("['devices']"))
    arrays: Arrays = {format_2_name(path): array for path, array in rest.items()}
    arrays["totals"] = arrays["totals"].astype(np.float32)  # format 1 has them as float64
    manifest = Manifest("keypoints", config.learner.algo, config.world.physics, device_count)
    return Checkpoint(int(step_folder.name), manifest, arrays | parameters)


def _read_orbax(folder: Path) -> dict[tuple[str, ...], np.ndarray]:
    """Read each array of a tree of dicts, by its keys."""
    import tensorstore  # only here, since it is slow to import

    metadata = json.loads((folder / "_METADATA").read_bytes())
    database = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder.resolve()}/"}}
    arrays = {}
    for leaf in metadata["tree_metadata"].values():
        keys = tuple(key["key"] for key in leaf["key_metadata"])
        spec = {"driver": "zarr3" if metadata["use_zarr3"] else "zarr", "kvstore": database, "path": ".".join(keys)}
        arrays[keys] = tensorstore.open(spec, read=True).result().read().result()
    return arrays


def format_2_name(path: str) -> str:
    """Give the name for an array of format 1: "['state'].sim.data.qpos" gives "physics/data/qpos"."""
    name = "/".join(_key_text(match) for match in _KEY.finditer(path))
    for old, new in _PREFIXES.items():
        if name == old or name.startswith(old + "/"):
            return new + name.removeprefix(old)
    raise ValueError(f"format 1 has no array {path}")


def _key_text(match: re.Match[str]) -> str:
    if match["quoted"]:
        return ast.literal_eval(match["quoted"])
    return match["index"] or match["attribute"]
