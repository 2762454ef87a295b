"""Cartpole from pixels: the shortest example of a Task."""

import jax
import jax.numpy as jnp
from mujoco import mjx

import render
from mjxsim.task import Evaluation, Task

_START_RANGE = 0.15  # metres for the cart, and radians for the pole
_MAX_POSITION = 1.5  # metres
_MAX_ANGLE = 0.6  # radians


class Cartpole(Task):
    """Balance a pole that only the camera can see.

    The action (1,) pushes the cart. The observation holds "side" (48, 48, 3); "proprio" (2,), the cart's position and
    velocity; and "privileged" (4,), qpos and qvel. An episode terminates when the cart is 1.5 m from the middle or the
    pole leans by 0.6 rad, and succeeds otherwise. There is no memory.
    """

    scene = "cartpole"
    instruction = "Balance the pole."
    action_size = 1
    max_steps = 50
    substeps = 5
    cameras = {"side": {"width": 48, "height": 48}}  # noqa: RUF012
    training = {"steps": 61_440, "stop_at": 1.0, "gamma": 0.95, "frame_stack": 2, "learning_rate": 1e-3}  # noqa: RUF012

    def reset(self, key: jax.Array, model: mjx.Model, data: mjx.Data) -> tuple[mjx.Data, None]:
        qpos = jax.random.uniform(key, (2,), minval=-_START_RANGE, maxval=_START_RANGE)
        return data.replace(qpos=qpos), None

    def control(self, model: mjx.Model, data: mjx.Data, memory: None, action: jax.Array) -> tuple[jax.Array, None]:
        return action, memory

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: None, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        images = super().observe(key, model, data, memory, frames)
        state = jnp.concatenate([data.qpos, data.qvel])
        cart = state[::2]
        return {"side": images["side"], "proprio": cart, "privileged": state}

    def evaluate(self, model: mjx.Model, data: mjx.Data, memory: None) -> Evaluation:
        position = data.qpos[0]
        angle = data.qpos[1]
        failed = (jnp.abs(data.qpos) > jnp.array([_MAX_POSITION, _MAX_ANGLE])).any()
        reward = 0.2 * (1 - jnp.abs(angle) - 0.2 * position**2)
        return reward, failed, {"success": ~failed}, memory
