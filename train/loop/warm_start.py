"""Weights that a new run begins with in place of random ones: ImageNet's, and those of the run in `--init`."""

import collections
import re
from pathlib import Path

import numpy as np

from render.common.errors import UserError
from render.common.progress import waiting
from train.config import Config
from train.networks import Params, resnet
from train.runs import checkpoints, schema
from train.runs.stored import StoredRun

# A stored name, as the network that it lies in and, if it is in an encoder, the path from that encoder on.
_NAME = re.compile(
    r"parameters/(?:params/)?(?P<network>inputs/\w+|\w+)"
    r"(?:/(?P<path>(?P<encoder>(?:Keypoints|CNN|Projection)_\d+|ResNet18|Custom)/.*))?"
)
_ACTORS_ENCODERS = ("actor", "shared", "inputs/frozen")  # the networks in which a policy's encoder may lie


def initial_arrays(config: Config, shapes: Params) -> schema.Arrays:
    """Return the parameters that are not to be random, by their stored names. Nothing is compiled.

    Args:
        config: The new run's flags.
        shapes: Its parameters, or their shapes.
    """
    wanted = schema.parameter_arrays(shapes)
    arrays = _transferred(Path(config.learner.init), wanted) if config.learner.init else {}
    marker = f"/{resnet.NAME}/"
    pretrained = [name for name in wanted if marker in name and name not in arrays]
    if pretrained:
        with waiting(f"fetching {config.network.weights or resnet.REPOSITORY}"):
            weights = resnet.load_weights(config.network.weights)
        arrays |= {name: weights[name.partition(marker)[2]] for name in pretrained}
    return arrays


def _transferred(folder: Path, wanted: schema.Arrays) -> schema.Arrays:
    """Return the other run's arrays for each part that fits whole. A part is an encoder, or the rest of a network."""
    checkpoint = checkpoints.load(StoredRun.open(folder))
    if checkpoint is None:
        raise UserError(f"--init {folder}: the run has no usable checkpoint yet")
    stored = {_plain(name): array for name, array in checkpoint.arrays.items() if name.startswith("parameters/")}

    parts: dict[str, dict[str, schema.Array | None]] = collections.defaultdict(dict)
    for name, like in wanted.items():
        match = _NAME.match(name)
        assert match is not None
        sources = [_plain(name)]
        part = match["network"]
        if match["encoder"]:
            sources += [f"{network}/{match['path']}" for network in _ACTORS_ENCODERS]
            part += f"/{match['encoder']}"
        fitting = (stored[source] for source in sources if source in stored and stored[source].shape == np.shape(like))
        parts[part][name] = next(fitting, None)

    taken = [part for part, arrays in parts.items() if all(array is not None for array in arrays.values())]
    if "actor" not in taken:
        taken = [part for part in taken if part not in ("log_std", "log_alpha")]  # a new actor must explore
    if not any(part.startswith(_ACTORS_ENCODERS) for part in taken):
        raise UserError(f"--init {folder}: none of its policy's weights fit; it has another --network, or other inputs")
    fresh = [part for part in parts if part not in taken]
    note = f"; these do not fit, and begin afresh: {', '.join(fresh)}" if fresh else ""
    print(f"starting from step {checkpoint.step} of {folder}, with its {', '.join(taken)}{note}", flush=True)
    return {name: array for part in taken for name, array in parts[part].items() if array is not None}


def _plain(name: str) -> str:
    """Return a stored name without what differs between on-policy and off-policy learners."""
    return name.removeprefix("parameters/").removeprefix("params/")
