"""What an arm can reach, worked out in C MuJoCo before anything is compiled."""

from typing import NamedTuple

import mujoco
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

_METRES_PER_RADIAN = 0.01  # of error, so that the position comes first
_MOST_EVALUATIONS = 60


class Reached(NamedTuple):
    """Pose that comes closest to a goal."""

    angles: np.ndarray  # (joints,)
    miss: float  # metres
    rotation: np.ndarray  # (3, 3), of the site


def joint_limits(model: mujoco.MjModel, joints: np.ndarray) -> np.ndarray:
    """Find (joints, 2), within which both the joints and the controls of their servos stay."""
    limits = np.where(model.jnt_limited[joints, None], model.jnt_range[joints], [-np.inf, np.inf])
    for index, joint in enumerate(joints):
        on_joint = (model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT) & (model.actuator_trnid[:, 0] == joint)
        for low, high in model.actuator_ctrlrange[on_joint & model.actuator_ctrllimited]:
            limits[index] = max(limits[index, 0], low), min(limits[index, 1], high)
    return limits


def arm_length(data: mujoco.MjData, joints: np.ndarray, site: int) -> float:
    """Measure the metres from the first joint, by way of the others, to a site."""
    points = np.vstack([data.xanchor[np.sort(joints)], data.site_xpos[site]])
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


class Reacher:
    """Inverse kinematics of a site.

    Args:
        model: The model.
        data: Poses all the other joints. It is left at the last solution.
        joints: The ids of those that may move.
        site: The site's id.
        margin: The radians that they keep from their limits.
    """

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, joints: np.ndarray, site: int, margin: float = 0.0
    ) -> None:
        self._model = model
        self._data = data
        self._site = site
        self._addresses = model.jnt_qposadr[joints]
        self._dofs = model.jnt_dofadr[joints]
        low, high = joint_limits(model, joints).T
        inset = np.minimum(margin, (high - low) / 10)
        self.low = low + inset
        self.high = high - inset

    def __call__(self, start: np.ndarray, position: np.ndarray, rotation: np.ndarray | None = None) -> Reached:
        """Go from the angles `start` to a position in the world, and as nearly as can be to a rotation (3, 3)."""
        data = self._data
        weight = 0.0 if rotation is None else _METRES_PER_RADIAN
        goal = np.eye(3) if rotation is None else rotation

        def errors(angles: np.ndarray) -> np.ndarray:
            data.qpos[self._addresses] = angles
            mujoco.mj_kinematics(self._model, data)
            quat = np.empty(4)
            mujoco.mju_mat2Quat(quat, (data.site_xmat[self._site].reshape(3, 3) @ goal.T).ravel())
            turn = Rotation.from_quat(quat, scalar_first=True).as_rotvec()
            return np.concatenate([data.site_xpos[self._site] - position, weight * turn])

        def jacobian(angles: np.ndarray) -> np.ndarray:
            errors(angles)
            mujoco.mj_comPos(self._model, data)
            linear, angular = np.empty((2, 3, self._model.nv))
            mujoco.mj_jacSite(self._model, data, linear, angular, self._site)
            return np.vstack([linear, weight * angular])[:, self._dofs]

        start = np.clip(start, self.low, self.high)
        found = least_squares(errors, start, jacobian, (self.low, self.high), max_nfev=_MOST_EVALUATIONS, ftol=1e-5)
        miss = float(np.linalg.norm(errors(found.x)[:3]))
        return Reached(found.x, miss, data.site_xmat[self._site].reshape(3, 3).copy())
