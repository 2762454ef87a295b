"""Controls with which a person drives a task in the browser: a handle to drag, and sliders for what it leaves."""

from typing import Any

import jax
import numpy as np
import viser
from scipy.spatial.transform import Rotation

import mjxsim
from render.tools import stage
from train.datasets.origin import entry_names

_STEPS_TO_ARRIVE = 3  # the time constant with which a robot follows the handle
_HANDLE_SIZE = 0.2  # metres
_BESIDE_THE_HAND = np.array([0.1, -0.1, 0])  # where the handle is, so that the hand hides none of its arrows
_ARRIVED = 0.03  # metres between a base and its handle
_STRAIGHT_ON = 0.6  # radians; a base that is further off its course turns on the spot
_IDLE = 0.02  # the action under which nothing is being asked of the robot


class Controls:
    """Controls. A `TableTask` or a `Navigate` gets a handle that its robot follows. Any other task gets sliders alone.

    Attributes:
        touched: Whether any control has changed since this was last cleared.
    """

    def __init__(self, server: viser.ViserServer, env: mjxsim.Env) -> None:
        self.touched = False
        self._env = env
        self._task: Any = env.task
        names = entry_names(env)["action"]
        is_known = isinstance(env.task, mjxsim.tasks.TableTask | mjxsim.tasks.Navigate)
        groups = env.task.describe().get("action", {}) if is_known else {}
        self._groups = {name: groups[name] for name in ("velocity", "spin", "speed", "turn", "grip") if name in groups}

        self._handle = None
        if self._groups.keys() & {"velocity", "speed"}:
            is_arm = "velocity" in self._groups
            self._handle = server.scene.add_transform_controls(
                "/handle",
                scale=_HANDLE_SIZE if is_arm else 3 * _HANDLE_SIZE,
                active_axes=(True, True, is_arm),
                disable_rotations="spin" not in self._groups,
            )
        self._grip: Any = server.gui.add_checkbox("Close the gripper", False) if "grip" in self._groups else None
        handled = {index for group in self._groups.values() for index in group["index"]}
        rest = [index for index in range(env.action_size) if index not in handled]
        self._sliders: dict[int, Any] = {
            index: server.gui.add_slider(names[index], -1.0, 1.0, 0.05, 0.0) for index in rest
        }
        for control in (self._handle, self._grip, *self._sliders.values()):
            if control is not None:
                control.on_update(self._touch)

    def begin(self, state: mjxsim.EnvState) -> None:
        """Put the controls where the robot is at the start of an episode."""
        data = _only_world(state)
        if self._handle is not None and "velocity" in self._groups:
            turned = self._task.arm.rotation(data) if "spin" in self._groups else np.eye(3)
            stage.move(self._handle, self._task.arm.position(data) + _BESIDE_THE_HAND, turned)
        elif self._handle is not None:
            self._handle.position = np.append(self._task.base.position(data), self._top_of_base(data))
        if self._grip is not None:
            self._grip.value = False
        for slider in self._sliders.values():
            slider.value = 0.0

    def action(self, state: mjxsim.EnvState) -> tuple[np.ndarray, bool]:
        """Return the action (1, action_size) that the controls ask for, and whether it asks for any motion."""
        action = np.zeros(self._env.action_size, np.float32)
        for name, value in self._towards_handle(_only_world(state)).items():
            scaled = value / self._groups[name]["scale"]
            action[self._groups[name]["index"]] = scaled / max(np.abs(scaled).max(), 1)
        for index, slider in self._sliders.items():
            action[index] = slider.value
        is_moving = bool(np.abs(action).max() > _IDLE)
        if self._grip is not None:
            action[self._groups["grip"]["index"]] = 1 if self._grip.value else -1
        return action[None], is_moving

    def _touch(self, event: viser.GuiEvent | viser.TransformControlsEvent) -> None:
        self.touched |= event.client_id is not None

    def _top_of_base(self, data: Any) -> float:
        return float(self._task.space.floor(self._task.base.position(data))) + self._task.base.height

    def _towards_handle(self, data: Any) -> dict[str, np.ndarray]:
        """Return velocities in metres and radians a second, by the names of the action's groups."""
        if self._handle is None:
            return {}
        seconds = _STEPS_TO_ARRIVE * self._env.dt
        if "speed" in self._groups:
            x, y = self._handle.position[:2] - np.asarray(self._task.base.position(data))
            distance = np.hypot(x, y)
            turn = np.angle(complex(x, y) * np.exp(-1j * float(self._task.base.heading(data))))
            if distance < _ARRIVED:
                return {}
            return {"speed": distance / seconds * max(1 - abs(turn) / _STRAIGHT_ON, 0), "turn": turn / seconds}
        way = self._handle.position - _BESIDE_THE_HAND - np.asarray(self._task.arm.position(data))
        wanted = {"velocity": way / seconds}
        if "spin" in self._groups:
            now = Rotation.from_matrix(np.array(self._task.arm.rotation(data)))
            goal = Rotation.from_quat(self._handle.wxyz, scalar_first=True)
            wanted["spin"] = (goal * now.inv()).as_rotvec() / seconds
        return wanted


def _only_world(state: mjxsim.EnvState) -> Any:
    return jax.tree.map(lambda array: np.asarray(array)[0], state.sim.data)
