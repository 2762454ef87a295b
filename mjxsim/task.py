"""Interface that a task implements."""

from typing import Any

import jax
import mujoco
from jax.typing import ArrayLike
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.real_settings import Real
from mjxsim.scene import Scene
from render.common.errors import UserError

Evaluation = tuple[ArrayLike, ArrayLike, dict[str, ArrayLike], PyTree]  # reward, terminated, info, memory


class _MissingMethod(UserError, NotImplementedError):
    """Method was needed that the user's task does not define."""


class Task:
    """Task, written for one world. Subclass it, and `mjxsim.make` runs it in many.

    A subclass must set `action_size` and `max_steps`, and define `control` and `evaluate`. Every method but
    `edit_scene`, `prepare`, `check` and `describe` runs under jit and vmap. `memory` is any pytree that the task keeps
    through an episode.

    Attributes:
        scene: An MJCF file, which is looked for beside the task's own file first, or a built-in scene's name.
        keyframe: The name of the keyframe that worlds start from, or None for the model's defaults.
        cameras: The options of `render.Renderer` for each camera, by the camera's name. With `every=5` a camera is
            drawn at every fifth step of an episode, and shows its last frame in between.
        action_size: The entries of an action.
        max_steps: The steps after which an episode is truncated.
        substeps: The physics timesteps in a step.
        instruction: What to do, in a sentence, for datasets and for policies that take a prompt.
        training: Defaults for the flags of `mjxsim train`, such as "steps". Under a learner's name, such as "sac", is a
            dict of defaults for that learner alone, and under "real" one for the option `real=true`.
        real: True or a `Real`, for episodes that are like a real robot's. `--option real=true` sets it for any task.
    """

    scene: str = "tabletop"
    keyframe: str | None = None
    cameras: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    action_size: int
    max_steps: int
    substeps: int = 50
    instruction: str = ""
    training: dict[str, Any] = {}  # noqa: RUF012
    real: bool | Real = False
    _as_written: "Task | None" = None  # the task before `real` gave this copy other methods

    def _complete_scene(self, scene: Scene) -> Scene:
        """Make a built-in task's changes that depend on the scans. `make` calls it before `edit_scene`."""
        return scene

    def edit_scene(self, spec: mujoco.MjSpec) -> None:
        """Add the task's own objects, if any, to whatever scene it runs in. `make` calls it before `prepare`.

        Args:
            spec: A copy of the scene's MJCF, to change in place. The splats of a site that is deleted go with it.
        """

    def prepare(self, scene: Scene) -> None:
        """Look up ids and constants. `make` calls it once, on its own copy of the task.

        Args:
            scene: The loaded scene.
        """

    def check(self, scene: Scene) -> None:
        """Raise a ValueError if the task cannot be done in this scene. It is optional, and training calls it first.

        Args:
            scene: As for `prepare`, which has been called.
        """

    def randomize(self, key: jax.Array, model: mjx.Model) -> mjx.Model:
        """Draw an episode's model. By default nothing varies.

        Args:
            key: This world's random key.
            model: The scene's model.

        Returns:
            The model with some arrays replaced by others of the same shapes.
        """
        return model

    def look(self, key: jax.Array) -> render.Look:
        """Draw the appearance of an episode's splats. By default nothing varies.

        Args:
            key: This world's random key.

        Returns:
            The look of one world.
        """
        return render.Look()

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, PyTree]:
        """Start an episode.

        Args:
            key: This world's random key.
            model: This episode's model.
            data: The data at the keyframe, with its poses.

        Returns:
            The first data, whose poses, forces and sensors are then worked out, and the first memory.
        """
        return data, None

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: PyTree, action: jax.Array
    ) -> tuple[jax.Array | mjx.Data, PyTree]:
        """Turn an action into the actuators' controls.

        Args:
            model: This episode's model.
            data: The data before the step.
            memory: From `reset` or the last `evaluate`.
            action: (action_size,) in [-1, 1].

        Returns:
            `ctrl` (nu,), which is held through the step, and the memory for `evaluate`. In place of `ctrl` it may give
            `data` with any of its inputs replaced, such as `ctrl`, `mocap_pos`, `xfrc_applied` or `qvel`. As in MuJoCo,
            a pose or a force then stays until it is replaced again, or the episode ends.
        """
        raise _MissingMethod(f"{type(self).__name__} must define control")

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: PyTree, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        """Build the observation. By default it is each camera's rgb, or else its first other output.

        Args:
            key: A random key for this world and step, for noise.
            model: This episode's model.
            data: The data after a step or a reset.
            memory: From `evaluate` or `reset`.
            frames: This world's frame from each of `cameras`.

        Returns:
            A flat dict of arrays: an image (height, width, ...) under each camera's name, and optionally the vectors
            "proprio" and, for the critic alone, "privileged".
        """
        return {name: _first_image(frame) for name, frame in frames.items()}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: PyTree) -> Evaluation:
        """Score a step.

        Args:
            model: This episode's model.
            data: The data after the step.
            memory: From `control`.

        Returns:
            A tuple of the reward (a scalar), whether the episode has terminated (a bool), info (a dict of arrays that
            holds the scalar "success"), and memory with the structure and shapes of `reset`'s. The trainer logs and
            scores every scalar in info.
        """
        raise _MissingMethod(f"{type(self).__name__} must define evaluate")

    def expert(self, model: mjx.Model, data: mjx.Data, memory: PyTree) -> jax.Array:
        """Choose a good action from the true state. It is optional, and `mjxsim train --teacher` imitates it.

        Args:
            model: This episode's model.
            data: The data before the step.
            memory: From `reset` or the last `evaluate`.

        Returns:
            An action (action_size,), which is clipped to [-1, 1].
        """
        raise _MissingMethod(f"{type(self).__name__} has no expert")

    def describe(self) -> dict[str, Any]:
        """Say what actions and "proprio" mean. It is optional, and an export holds it beside the policy.

        Returns:
            A dict of JSON values. Its "action" and "proprio", if it has them, name groups of entries, as in
            {"action": {"move": {"index": [0, 1]}, "grip": {"index": [2]}}}. Datasets take their names from those.
        """
        return {}


def _first_image(frame: render.Frame) -> jax.Array:
    images = (frame.rgb, frame.color, frame.depth, frame.segmentation)
    return next(image for image in images if image is not None)
