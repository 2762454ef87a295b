"""Giving any task the actions and the "proprio" of a real arm."""

import copy
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jaxtyping import PyTree
from mujoco import mjx

import render
from mjxsim.keyframes import posed
from mjxsim.real import servos
from mjxsim.task import Task
from mjxsim.tasks.gripper import GRIP_RATE, GripperTask
from mjxsim.tasks.table import TableTask
from render.common.errors import UserError
from render.maths.joints import Joint, Joints
from render.maths.tracing import arguments_read

_LEAD_SECONDS = 0.5  # of motion at full speed, by which a target may be further from its joint than at home


def with_real_joints(task: Task, model: mujoco.MjModel, speed: float, targets: bool, measured_only: bool) -> Task:
    """Copy a prepared task, with methods in place of its own.

    Args:
        task: The task.
        model: Its scene's model, whose actuators are all servos.
        speed: How fast a full action moves a target, in rad/s.
        targets: Whether an action moves the servos' targets.
        measured_only: Whether "proprio" is their positions and targets.
    """
    arm = _RealJoints(task, model, speed)
    changed: Any = copy.copy(task)
    own = task.describe()
    described = arm.joints.describe()
    mapping: dict[str, Any] = {}
    if targets:
        changed.action_size = model.nu
        changed.control = arm.control
        changed.expert = arm.expert
        mapping |= {"joints": described["joints"], "action": described["action"]}
    if measured_only:
        changed.observe = arm.observe
        mapping["proprio"] = described["proprio"]
    changed.describe = lambda: mapping if targets and measured_only else own | mapping
    return changed


class _RealJoints:
    """Methods of such a task. The data's `ctrl` holds the last targets."""

    def __init__(self, task: Task, model: mujoco.MjModel, speed: float) -> None:
        self._task = task
        self._readings = servos.readings(model)
        self.joints = Joints(_describe_servos(task, model, speed))
        self._is_gripper = np.array([joint.is_gripper for joint in self.joints.each])

    def _measured(self, data: mjx.Data) -> jax.Array:
        return (data.qpos[None] * self._readings).sum(1)

    def control(
        self, model: mjx.Model, data: mjx.Data, memory: PyTree, action: jax.Array
    ) -> tuple[jax.Array | mjx.Data, PyTree]:
        task = self._task
        targets = self.joints.next_targets(data.ctrl, self._measured(data), action)
        if isinstance(task, GripperTask) and type(task).control is GripperTask.control:
            return targets, task._grip_of(targets)

        def all_but_ctrl(own_action: jax.Array) -> tuple[mjx.Data, PyTree]:
            given, next_memory = task.control(model, data, memory, own_action)
            return (given if isinstance(given, mjx.Data) else data).replace(ctrl=targets), next_memory

        no_action = jnp.zeros(task.action_size)
        if any(arguments_read(all_but_ctrl, no_action)):
            raise UserError(
                f"{type(task).__name__}.control uses its action for more than ctrl, so joint targets cannot take its "
                "place; give the option joint_targets=false"
            )
        return all_but_ctrl(no_action)

    def expert(self, model: mjx.Model, data: mjx.Data, memory: PyTree) -> jax.Array:
        """Move the targets towards the controls that the task's own expert would give."""
        own_action = jnp.clip(self._task.expert(model, data, memory), -1, 1)
        given, _ = self._task.control(model, data, memory, own_action)
        wanted = given.ctrl if isinstance(given, mjx.Data) else given
        action = (wanted - data.ctrl) / self.joints.step
        # The arm slows as a whole, where clipping would change its direction.
        excess = jnp.maximum(jnp.where(self._is_gripper, 0, jnp.abs(action)).max(), 1)
        return jnp.where(self._is_gripper, action, action / excess)

    def observe(
        self, key: jax.Array, model: mjx.Model, data: mjx.Data, memory: PyTree, frames: dict[str, render.Frame]
    ) -> dict[str, jax.Array]:
        obs = self._task.observe(key, model, data, memory, frames)
        proprio = self.joints.proprio(data.ctrl, self._measured(data))
        if "privileged" in obs:
            obs = obs | {"privileged": jnp.concatenate([proprio, jnp.ravel(obs["privileged"])])}
        return obs | {"proprio": proprio}


def _describe_servos(task: Task, model: mujoco.MjModel, speed: float) -> list[Joint]:
    home = posed(model, task.keyframe)
    dt = task.substeps * model.opt.timestep
    readings = servos.readings(model)
    assert readings is not None
    sags = np.abs(home.ctrl - readings @ home.qpos)
    joints = []
    for actuator, name in enumerate(servos.servo_names(model)):
        least, most = servos.travel(model, actuator)
        start = float(home.ctrl[actuator])
        if isinstance(task, TableTask) and actuator not in task.arm.actuators:
            grasps = isinstance(task, GripperTask)
            opened, closed = (task._open_ctrl, task._closed_ctrl) if grasps else (start, start)  # type: ignore[attr-defined]
            ends = (most, least) if abs(start - least) < abs(start - most) else (least, most)
            if grasps:
                ends = (least, most) if closed < opened else (most, least)
            step = GRIP_RATE * (abs(opened - closed) or most - least)
            low, high = sorted((opened, closed))
            joints.append(Joint(name, start, low, high, step, lead=most - least, ends=ends, is_gripper=True))
        else:
            step = min(speed * dt, GRIP_RATE * (most - least))
            lead = float(sags[actuator]) + _LEAD_SECONDS * step / dt
            joints.append(Joint(name, start, least, most, step, lead, ends=(least, most)))
    return joints
