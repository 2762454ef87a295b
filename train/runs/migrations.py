"""Migrations: checkpoints of earlier formats, read as the newest. The stored files are never changed.

Format 1 is one orbax tree with no manifest. "agent" holds the parameters, "rest" is an .npz of all other arrays, and
"digest" covers both. Each array of the .npz is named by its pytree path, as `jax.tree_util.keystr` prints it.
"""

import ast
import hashlib
import io
import re
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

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


def read_format_1(step_folder: Path, config: Config, processes: ocp.options.MultiprocessingOptions) -> Checkpoint:
    """Read a step's folder, which a CheckpointManager cannot since it has no named items. Damage raises any error."""
    handler = ocp.StandardCheckpointHandler(multiprocessing_options=processes)
    with ocp.Checkpointer(handler, multiprocessing_options=processes) as checkpointer:
        tree = checkpointer.restore(step_folder.absolute())

    digest = hashlib.sha256(tree["rest"].data)
    for leaf in jax.tree.leaves(tree["agent"]):
        digest.update(np.asarray(leaf).tobytes())
    if digest.digest() != tree["digest"].tobytes():
        raise ValueError("its digest does not match")

    rest = dict(np.load(io.BytesIO(tree["rest"].tobytes())))
    device_count = int(rest.pop("['devices']"))
    arrays: Arrays = {format_2_name(path): array for path, array in rest.items()}
    arrays["totals"] = arrays["totals"].astype(np.float32)  # format 1 has them as float64
    for path, leaf in jax.tree.leaves_with_path(tree["agent"]):
        arrays["parameters/" + jax.tree_util.keystr(path, simple=True, separator="/")] = leaf
    manifest = Manifest(network="keypoints", learner=config.algo, engine=config.physics, devices=device_count)
    return Checkpoint(int(step_folder.name), manifest, arrays)


def format_2_name(path: str) -> str:
    """The name for an array of format 1: "['state'].sim.data.qpos" gives "physics/data/qpos"."""
    name = "/".join(_key_text(match) for match in _KEY.finditer(path))
    for old, new in _PREFIXES.items():
        if name == old or name.startswith(old + "/"):
            return new + name.removeprefix(old)
    raise ValueError(f"format 1 has no array {path}")


def _key_text(match: re.Match[str]) -> str:
    if match["quoted"]:
        return ast.literal_eval(match["quoted"])
    return match["index"] or match["attribute"]
