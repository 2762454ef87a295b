"""Which forces and sensors of an episode's first state a task needs, since they take a pass of the physics."""

import jax
import jax.numpy as jnp
from jaxtyping import PyTree
from mujoco import mjx

from mjxsim.env.episodes import Cameras, EnvSpec, Frames
from mjxsim.env.state import EnvState
from mjxsim.env.task_checks import CheckedTask
from mjxsim.physics.model.shared import fields
from mjxsim.physics.step import SET_BY_START
from mjxsim.task import Task
from render.maths.tracing import arguments_read


def fields_read_first(spec: EnvSpec, cameras: Cameras, state: EnvState) -> tuple[str, ...]:
    """Return what the task reads of an episode's first data, beside its state and poses. Shapes will do for `state`."""
    task = CheckedTask(spec.task)
    model = spec.sim.model
    one_world = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), state)
    data = one_world.sim.data
    frames = {name: jax.eval_shape(camera, model, data, one_world.look) for name, camera in cameras.items()}

    def before_the_first_step(data: mjx.Data, memory: PyTree, frames: Frames, action: jax.Array) -> PyTree:
        results: list[PyTree] = [task.observe(jax.random.key(0), model, data, memory, frames)]
        if type(spec.task).control is not Task.control:
            results.append(task.control(model, data, memory, action))
        if type(spec.task).expert is not Task.expert:
            results.append(task.expert(model, data, memory))
        return results

    action = jax.ShapeDtypeStruct((spec.task.action_size,), jnp.float32)
    is_read, *_ = arguments_read(before_the_first_step, data, one_world.memory, frames, action)
    return tuple(name for name, flag in fields(is_read).items() if flag is True and name not in SET_BY_START)
