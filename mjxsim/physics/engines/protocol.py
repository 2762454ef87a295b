"""Interface between `Physics` and an engine."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import mujoco
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.physics.model.ignored_fields import IgnoredChanges
from mjxsim.physics.model.shared import SharedModel
from mjxsim.physics.state import State

Advance = Callable[[int, State], State]  # (substeps, state) -> state


class LoadedModel(NamedTuple):
    """Model in MJX's containers, which tasks and renderers read whatever the engine.

    Attributes:
        model: The model of one world, before any randomising.
        blank: Data for one world, which fixes the shapes of a state, its contact slots included.
        collision_fields: What to replace in `model`, by dotted path, before MJX's collision functions see it. It is
            empty unless meshes stand in for other shapes.
        own_bytes: What the engine keeps on the device for each world, beside JAX's arrays.
    """

    model: mjx.Model
    blank: mjx.Data
    collision_fields: dict[str, PyTree]
    own_bytes: int = 0


class Engine(Protocol):
    """Physics engine: a module with these functions, which `Physics` calls once each, in this order.

    An engine only advances worlds. Resetting them, randomising them and splitting them over devices is done for it.
    Any of them may raise `elements.Refused`, after which physics="auto" tries the next engine.
    """

    RUNS_IN_JAX: bool  # If not, its forward-mode derivatives are those of "mjx".

    def load(self, mj: mujoco.MjModel) -> LoadedModel:
        """Convert a compiled model, leaving `mj` as it is.

        Raises:
            Refused: The model has something that the engine cannot simulate or would ignore.
        """

    def ignored_changes(self, shared: SharedModel) -> IgnoredChanges:
        """List the changes to this model that the engine would not notice, so that randomising them is refused."""

    def make_advance(self, shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
        """Build the function that takes some substeps, or none, in the worlds of one device.

        That function is pure, and runs under `jit` and `shard_map`. The inputs that it is given are finite, and each
        world's own model fields are in `state._leaves`. It must:

        - keep the structure, shapes and dtypes of the state;
        - leave poses, contacts, forces and sensors that describe the new `qpos` and `qvel`;
        - set `diverged` where a world blows up, and hold every flagged world at `shared.start`;
        - set `overflow` where it dropped a contact or a constraint;
        - add `state._remainder` to `qpos`, and leave there what rounding takes from the new one, or else leave it zero.

        Args:
            shared: The model that `load` gave, with the starting data.
            worlds: How many worlds there are over all devices. One call may get fewer.
            randomized: The dotted paths of the model fields that `randomize` changes.
        """
