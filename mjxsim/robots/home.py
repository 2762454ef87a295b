"""Choosing a home pose, from which the hand can cover the tasks' workspace without turning."""

import itertools
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjxsim.robots.hand import Hand
from mjxsim.robots.parts import Parts
from mjxsim.tasks import Lift, Reach
from mjxsim.tasks.controllers.reaching import Reached, Reacher, arm_length
from render.common.errors import UserError

_UP = np.array([0.0, 0.0, 1.0])
_HOME_HEIGHT = 0.2  # metres over the object, at a scale of 1
_STACK_RADIUS = (0.045, 1.5)  # within which the blocks start: metres at a scale of 1, and sizes of the object
_DISTANCES = np.linspace(0.3, 0.7, 9)  # from the first joint to the object, in lengths of the arm
# Shares of the largest workspace, and degrees by which the hand leans out. The first that works is taken.
_ATTEMPTS = [*itertools.product((1.0, 0.85), (0, 15, 30)), *itertools.product((0.7, 0.55, 0.4), (0, 15, 30, 45))]
_STARTS = 10
_LIMIT_MARGIN = 0.08  # radians
_MOST_MISS = 0.001  # metres
_MOST_TURN = np.radians(4)


class Home(NamedTuple):
    """Home pose, in the robot's own world."""

    angles: dict[str, float]
    spot: np.ndarray  # (3,), on the table under the hand
    forward: np.ndarray  # (3,), the level way from the base to that spot
    scale: float


def find_home(
    model: mujoco.MjModel, parts: Parts, hand: Hand, pinch: int, table: float, makers: dict[str, float]
) -> Home:
    """Search for a pose.

    Args:
        model: The robot.
        parts: Its parts.
        hand: Its hand.
        pinch: The id of the site between its fingers.
        table: The height of the surface that it stands on.
        makers: The angles of the maker's own home pose, if it has one, which say where its front is.
    """
    search = _Search(model, parts, hand, pinch, table, makers)
    for share, lean in _ATTEMPTS:
        scale = round(share * min(search.length, 1.0), 2)
        found = [home for distance in _DISTANCES if (home := search.home_at(distance, scale, np.radians(lean)))]
        if found:
            return found[len(found) // 2]
    raise UserError("no pose lets the hand point down at a table before the base; give one with --home")


def home_from(model: mujoco.MjModel, parts: Parts, pinch: int, table: float, angles: list[float]) -> Home:
    """Take the user's pose."""
    if len(angles) != len(parts.arm):
        raise UserError(f"--home needs {len(parts.arm)} angles in radians, for {', '.join(parts.arm)}")
    data = mujoco.MjData(model)
    for name, angle in zip(parts.arm, angles, strict=True):
        joint = model.joint(name)
        if joint.limited[0] and not joint.range[0] <= angle <= joint.range[1]:
            raise UserError(f"--home: {name} goes from {joint.range[0]:.2f} to {joint.range[1]:.2f}, not to {angle:g}")
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    joints = np.array([model.joint(name).id for name in parts.arm])
    spot = np.append(data.site_xpos[pinch, :2], table)
    outwards = np.append((spot - data.xanchor[joints[0]])[:2], 0)
    if data.site_xpos[pinch, 2] <= table or not outwards.any():
        raise UserError("--home must hold the hand over the table, away from the base")
    scale = round(0.85 * min(arm_length(data, joints, pinch), 1.0), 2)
    return Home(dict(zip(parts.arm, angles, strict=True)), spot, outwards / np.linalg.norm(outwards), scale)


class _Search:
    """Tries workspaces. The arguments are those of `find_home`."""

    def __init__(
        self, model: mujoco.MjModel, parts: Parts, hand: Hand, pinch: int, table: float, makers: dict[str, float]
    ) -> None:
        self._parts = parts
        self._hand = hand
        self._pinch = pinch
        self._data = data = mujoco.MjData(model)
        self._joints = np.array([model.joint(name).id for name in parts.arm])
        self._reach = reach = Reacher(model, data, self._joints, pinch, _LIMIT_MARGIN)
        low = np.maximum(reach.low, -np.pi)
        high = np.minimum(reach.high, np.pi)
        self._middle = (low + high) / 2
        self._spans = high - low

        first = np.array([makers.get(name, middle) for name, middle in zip(parts.arm, self._middle, strict=True)])
        first[0] = makers.get(parts.arm[0], np.clip(0, low[0], high[0]))
        data.qpos[model.jnt_qposadr[self._joints]] = first
        mujoco.mj_kinematics(model, data)
        self.length = arm_length(data, self._joints, pinch)
        self._base = np.append(data.xanchor[self._joints[0], :2], table)
        x, y, _ = data.site_xpos[pinch] - self._base
        quarter_turns = round(np.arctan2(y, x) / (np.pi / 2)) if np.hypot(x, y) > 0.15 * self.length else 0
        self._forward = Rotation.from_rotvec(quarter_turns * np.pi / 2 * _UP).apply([1, 0, 0]).round()
        self._left = np.cross(_UP, self._forward)
        others = np.random.default_rng(0).uniform(low, high, (_STARTS - 1, len(low)))
        others[:, 0] = first[0]
        self._starts = [first, *(self._middle + 0.7 * (others - self._middle))]

        # A camera that is on the hand belongs on its outer side.
        body = model.body(parts.hand).id
        cameras = np.flatnonzero(model.body_weldid[model.cam_bodyid] == body)
        mujoco.mj_camlight(model, data)
        offsets = (data.cam_xpos[cameras[:1]] - data.site_xpos[pinch]) @ data.xmat[body].reshape(3, 3)
        side = (offsets @ np.cross(hand.approach, hand.across)).sum()
        self._signs = [np.sign(side)] if abs(side) > 0.01 else [1, -1]
        self._site_in_hand = data.xmat[body].reshape(3, 3).T @ data.site_xmat[pinch].reshape(3, 3)

    def home_at(self, distance: float, scale: float, lean: float) -> Home | None:
        """Find the most relaxed pose over one spot from which the whole workspace is in reach."""
        size = self._hand.object_size
        spot = self._base + distance * self.length * self._forward
        over = spot + (size + _HOME_HEIGHT * scale) * _UP
        for rotation, reached in self._poses_at(over, lean):
            if self._covers(reached, rotation, spot, scale):
                return Home(
                    dict(zip(self._parts.arm, reached.angles.tolist(), strict=True)), spot, self._forward, scale
                )
        return None

    def _poses_at(self, position: np.ndarray, lean: float) -> list[tuple[np.ndarray, Reached]]:
        """List the best pose for each way round that the hand can be, the better first."""
        hand = self._hand
        pointing = np.sin(lean) * self._forward - np.cos(lean) * _UP
        in_hand = np.column_stack([hand.approach, hand.across, np.cross(hand.approach, hand.across)])
        best = []
        for sign in self._signs:
            in_world = np.column_stack([pointing, sign * self._left, np.cross(pointing, sign * self._left)])
            rotation = in_world @ in_hand.T @ self._site_in_hand
            found = []
            for start in self._starts:
                reached = self._reach(start, position, rotation)
                if self._is_there(reached, rotation):
                    found.append((self._strain(reached), rotation, reached))
            best += sorted(found, key=lambda entry: entry[0])[:1]
        return [(rotation, reached) for _, rotation, reached in sorted(best, key=lambda entry: entry[0])]

    def _strain(self, reached: Reached) -> float:
        """Score the pose that was last reached. Joints near their middles are good, and so is a high elbow."""
        height = (self._data.xanchor[self._joints, 2] - self._base[2]).mean() / self.length
        return float((((reached.angles - self._middle) / self._spans) ** 2).sum() - 3 * height)

    def _covers(self, home: Reached, rotation: np.ndarray, spot: np.ndarray, scale: float) -> bool:
        size = self._hand.object_size
        on_table = max(np.hypot(*Lift.object_range) * scale, _STACK_RADIUS[0] * scale + _STACK_RADIUS[1] * size)
        rings = [(np.hypot(*Reach.object_range) * scale, size + Reach.goal_height * scale)]
        if self._hand.grip:  # A bare flange only reaches, and its last joint may lie in its face.
            rings += [(on_table, size + Lift.lift_height * scale), (on_table, size / 2)]
        for (radius, height), angle in itertools.product(rings, np.radians([0, 180, 90, 270])):
            position = spot + radius * (np.cos(angle) * self._forward + np.sin(angle) * self._left) + height * _UP
            reached = self._reach(home.angles, position, rotation)
            is_over_table = self._data.xanchor[self._joints[2:], 2].min() > spot[2] + size
            if not (self._is_there(reached, rotation) and is_over_table):
                return False
        return True

    def _is_there(self, reached: Reached, rotation: np.ndarray) -> bool:
        """Judge a pose. With five joints, the hand can keep its lean, but must turn with the base."""
        approach = self._site_in_hand.T @ self._hand.approach
        if len(self._joints) < 6:
            turn = abs(
                np.arccos(-(reached.rotation @ approach)[2].clip(-1, 1))
                - np.arccos(-(rotation @ approach)[2].clip(-1, 1))
            )
        else:
            turn = Rotation.from_matrix(reached.rotation @ rotation.T).magnitude()
        return bool(reached.miss < _MOST_MISS and turn < _MOST_TURN)
