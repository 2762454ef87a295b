"""The interface that a task implements."""

from typing import Any

import jax
from mujoco import mjx

import render
from mjxsim.scene import Scene


class Task:
    """A task, written for one world. `mjxsim.make` batches it.

    Every method but `prepare` and `describe` runs under jit and vmap. `memory` is any pytree that the task keeps
    through an episode.
    """

    scene: str = "tabletop"  # an MJCF file or a built-in name
    keyframe: str | None = None  # where worlds start
    cameras: dict[str, dict[str, Any]] = {}  # noqa: RUF012  # camera name -> render.Renderer's options
    action_size: int
    max_steps: int
    substeps: int = 50
    training: dict[str, Any] = {}  # noqa: RUF012  # defaults for the flags of `mjxsim train`, such as "steps"

    def prepare(self, scene: Scene) -> None:
        """Look up ids in the loaded scene. `make` calls it once, on its own copy of the task."""

    def randomize(self, key: jax.Array, model: mjx.Model) -> mjx.Model:
        """This episode's model."""
        return model

    def look(self, key: jax.Array) -> render.Look:
        """How this episode shows its splats."""
        return render.Look()

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, Any]:
        """The first data and memory of an episode, from the keyframe's data."""
        return data, None

    def control(self, model: mjx.Model, data: mjx.Data, memory: Any, action: jax.Array) -> tuple[jax.Array, Any]:
        """The ctrl for an action in [-1, 1], and memory."""
        raise NotImplementedError(f"{type(self).__name__} must define control")

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: Any, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        """Each camera's rgb, or else its first output. A task adds "proprio" and, for the critic, "privileged"."""
        pictures = {name: (f.rgb, f.color, f.depth, f.segmentation) for name, f in frames.items()}
        return {name: next(x for x in outputs if x is not None) for name, outputs in pictures.items()}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: Any) -> tuple[Any, Any, dict[str, Any], Any]:
        """Reward, terminated, info (which must hold "success") and memory, after a step."""
        raise NotImplementedError(f"{type(self).__name__} must define evaluate")

    def expert(self, model: mjx.Model, data: mjx.Data, memory: Any) -> jax.Array:
        """Optional: a good action, from the true state. `mjxsim train --teacher` imitates it."""
        raise NotImplementedError(f"{type(self).__name__} has no expert")

    def describe(self) -> dict[str, Any]:
        """Optional: what actions and "proprio" mean, as JSON values. `mjxsim train export` writes it down."""
        return {}
