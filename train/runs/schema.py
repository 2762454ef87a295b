"""Checkpoint format 3: a manifest, and the name of every array.

    parameters/PARAMETER                          the networks, by Flax's names
    parameters/inputs/...                         running statistics and a frozen encoder, if there are any
    target/PARAMETER                              their slow copy, for learners with replay
    optimizer/GROUP/adam/count                    GROUP is actor or critic
    optimizer/GROUP/adam/{mu,nu}/PARAMETER
    optimizer/GROUP/schedule/count
    optimizer/GROUP/accumulator/...               for an actor that is updated less often than its critics
    observation/NAME, totals                      each world's last observation, and its episode's reward and length
    carry                                         a recurrent policy's memory of each world
    replay/NAME                                   the replay buffer's position and its sampler's state
    episode/, task/, look/, physics/, engine/     see `mjxsim.EnvState.to_arrays`
    scenes/N/...                                  all that is of the worlds, for each scene after the first, from 1

Stored runs depend on these strings and on nothing else in the code. To change one, raise FORMAT and add a migration.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import PyTree

import mjxsim
from render.common import devices
from render.common.errors import UserError
from train.networks.choice import BUILT_IN
from train.networks.inputs import learned

FORMAT = 3
CUSTOM = "custom"  # in a manifest, any network of the user's own
# The stored name for each label that a learner gives to `optax.partition`.
_GROUPS = {"actor": "actor", "critic": "critic", "rest": "critic"}
_OPTAX_STATES = (optax.PartitionState, optax.MultiStepsState, optax.ScaleByAdamState, optax.ScaleByScheduleState)

Array = jax.Array | np.ndarray
Arrays = dict[str, Array]
Visit = Callable[[str, Array], Array]  # given an array and its stored name, returns the array to take its place


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Description of a checkpoint's arrays."""

    network: str
    learner: str  # as --algo names it
    engine: str  # as --physics names it
    devices: int  # how many the run had

    def to_json(self) -> dict[str, str | int]:
        return {"format": FORMAT, **vars(self)}


class Checkpoint(NamedTuple):
    """Checkpoint in this format, whichever it was stored in."""

    step: int
    manifest: Manifest
    arrays: Arrays


class Worlds(NamedTuple):
    """Worlds of one scene, as one step of a rollout hands them to the next."""

    state: mjxsim.EnvState
    obs: dict[str, jax.Array]
    totals: jax.Array  # (2, worlds): the reward and the length of each world's episode so far
    carry: jax.Array | None = None  # a recurrent policy's memory

    @property
    def first(self) -> jax.Array:
        """(worlds,): where an episode has just begun."""
        return self.state.steps == 0


class Snapshot(NamedTuple):
    """Everything that training needs in order to go on, as the pytrees that it works with."""

    params: PyTree
    optimizer: PyTree  # optax's state, and any target networks
    scenes: tuple[Worlds, ...]
    replay: dict[str, np.ndarray]


def to_arrays(snapshot: Snapshot) -> Arrays:
    """Flatten a snapshot into arrays under their stored names."""
    arrays: Arrays = {}

    def collect(name: str, array: Array) -> Array:
        if name in arrays:
            raise RuntimeError(f"two arrays would both be stored as {name}")
        arrays[name] = array
        return array

    for scene, worlds in enumerate(snapshot.scenes):
        arrays |= {_prefix(scene) + name: array for name, array in worlds.state.to_arrays().items()}
    _map_training(collect, snapshot)
    return arrays


def parameter_arrays(params: PyTree) -> Arrays:
    """Return the parameters alone, under their stored names."""
    arrays: Arrays = {}
    _map_parameters(arrays.setdefault, params)
    return arrays


def replace_parameters(params: PyTree, arrays: Arrays) -> PyTree:
    """Return the parameters, with those that `arrays` names replaced, on the same devices."""
    return _map_parameters(lambda name, like: _place_like(arrays.get(name, like), like), params)


def read_snapshot(checkpoint: Checkpoint, like: Snapshot, run_folder: Path) -> Snapshot:
    """Read the stored snapshot, with the structure of `like` and on the same devices."""
    try:
        _require_known_network(checkpoint.manifest)
        stored = _map_training(_reader(checkpoint.arrays), like)
        scenes = []
        for scene, worlds in enumerate(stored.scenes):
            prefix = _prefix(scene)
            own = {name.removeprefix(prefix): a for name, a in checkpoint.arrays.items() if name.startswith(prefix)}
            scenes.append(worlds._replace(state=worlds.state.with_arrays(own)))
        stored = stored._replace(scenes=tuple(scenes))
    except UserError as error:
        raise UserError(f"{run_folder}: {error}") from None
    return jax.tree.map(_place_like, stored, like)


def read_parameters(checkpoint: Checkpoint, like: PyTree, run_folder: Path) -> PyTree:
    """Read the stored parameters alone, on the host. `like` needs only their shapes."""
    try:
        _require_known_network(checkpoint.manifest)
        return _map_parameters(_reader(checkpoint.arrays), like)
    except UserError as error:
        raise UserError(f"{run_folder}: {error}") from None


def _require_known_network(manifest: Manifest) -> None:
    if manifest.network not in (*BUILT_IN, CUSTOM):
        raise UserError(f"its network is of the kind {manifest.network!r}, which this mjxsim lacks; upgrade mjxsim")


def _reader(arrays: Arrays) -> Visit:
    def look_up(name: str, like: Array) -> Array:
        may_have_grown = name.startswith("replay/")  # with a run that is made longer
        if name not in arrays or (arrays[name].shape != np.shape(like) and not may_have_grown):
            raise UserError(f"saved with another shape of {name}; the task, the scene or the network has changed")
        return arrays[name]

    return look_up


def _place_like(array: Array, like: Array) -> Array:
    if isinstance(like, jax.Array) and like.committed:
        return devices.put(array, like.sharding)
    return array


def _map_training(visit: Visit, snapshot: Snapshot) -> Snapshot:
    """Visit every array but those of the EnvState, which names its own."""
    return Snapshot(
        params=_map_parameters(visit, snapshot.params),
        optimizer=_map_optimizer(visit, snapshot.optimizer, learned(snapshot.params)),
        scenes=tuple(_map_worlds(visit, _prefix(scene), worlds) for scene, worlds in enumerate(snapshot.scenes)),
        replay=_map_tree(visit, "replay", snapshot.replay),
    )


def _prefix(scene: int) -> str:
    return f"scenes/{scene}/" if scene else ""


def _map_worlds(visit: Visit, prefix: str, worlds: Worlds) -> Worlds:
    return worlds._replace(
        obs=_map_tree(visit, f"{prefix}observation", worlds.obs),
        totals=_map_tree(visit, f"{prefix}totals", worlds.totals),
        carry=_map_tree(visit, f"{prefix}carry", worlds.carry),
    )


def _map_parameters(visit: Visit, params: PyTree) -> PyTree:
    return _map_tree(visit, "parameters", params)


def _map_optimizer(visit: Visit, optimizer: PyTree, params: PyTree) -> PyTree:
    """Visit the parts by their kind, so that the container that a learner keeps them in does not matter."""

    def is_target(node: PyTree) -> bool:
        return jax.tree.structure(node) == jax.tree.structure(params)  # type: ignore[operator]

    def visit_part(part: PyTree) -> PyTree:
        if is_target(part):
            return _map_tree(visit, "target", part)
        return _map_optax(visit, "optimizer", part)

    return jax.tree.map(visit_part, optimizer, is_leaf=lambda node: is_target(node) or _is_optax_state(node))


def _map_optax(visit: Visit, prefix: str, tree: PyTree) -> PyTree:
    """Visit optax's states, however deeply chains and masks nest them."""
    return jax.tree.map(lambda state: _map_optax_state(visit, prefix, state), tree, is_leaf=_is_optax_state)


def _map_optax_state(visit: Visit, prefix: str, state: PyTree) -> PyTree:
    match state:
        case optax.PartitionState():
            groups = state.inner_states.items()
            return state._replace(
                inner_states={label: _map_optax(visit, f"{prefix}/{_GROUPS[label]}", inner) for label, inner in groups}
            )
        case optax.MultiStepsState():
            return state._replace(
                mini_step=_map_tree(visit, f"{prefix}/accumulator/pending", state.mini_step),
                gradient_step=_map_tree(visit, f"{prefix}/accumulator/count", state.gradient_step),
                acc_grads=_map_tree(visit, f"{prefix}/accumulator/gradient", state.acc_grads),
                inner_opt_state=_map_optax(visit, prefix, state.inner_opt_state),
            )
        case optax.ScaleByAdamState():
            return state._replace(
                count=_map_tree(visit, f"{prefix}/adam/count", state.count),
                mu=_map_tree(visit, f"{prefix}/adam/mu", state.mu),
                nu=_map_tree(visit, f"{prefix}/adam/nu", state.nu),
            )
        case optax.ScaleByScheduleState():
            return state._replace(count=_map_tree(visit, f"{prefix}/schedule/count", state.count))
    raise NotImplementedError(f"an array under {prefix} has no stored name; give it one in {__name__}")


def _is_optax_state(node: PyTree) -> bool:
    return isinstance(node, _OPTAX_STATES)


def _map_tree(visit: Visit, prefix: str, tree: PyTree) -> PyTree:
    """Visit a tree whose keys are not ours to choose, such as Flax's parameters or a task's observation."""

    def visit_leaf(path: jax.tree_util.KeyPath, leaf: Array) -> Array:
        keys = [jax.tree_util.keystr((key,), simple=True) for key in path]
        return visit("/".join([prefix, *keys]), leaf)

    return jax.tree.map_with_path(visit_leaf, tree)
