"""Smooth random motion, different in every world, for demos and benchmarks."""

import mujoco
import numpy as np

from mjxsim.keyframes import posed

_HINGE_SWING = 0.2  # radians


class Wander:
    """Controls that swing about a keyframe's, each at a rate and by an amount of its own."""

    def __init__(self, model: mujoco.MjModel, keyframe: str | None, worlds: int, seed: int = 0) -> None:
        self._home = posed(model, keyframe).ctrl
        limited = model.actuator_ctrllimited.astype(bool)
        self._low, self._high = np.where(limited[:, None], model.actuator_ctrlrange, [-1, 1]).T
        widest = np.where(_hinge_servos(model), _HINGE_SWING, self._high - self._low)
        rng = np.random.default_rng(seed)
        shape = (worlds, model.nu)
        self._swing = widest * rng.uniform(0.3, 1, shape) * rng.choice([-1, 1], shape)
        self._rate = rng.uniform(1, 3, shape)  # radians of phase a second

    def __call__(self, seconds: float) -> np.ndarray:
        """Return the controls (worlds, nu) at this time."""
        ctrl = self._home[None] + self._swing * np.sin(self._rate * seconds)
        return np.clip(ctrl, self._low, self._high).astype(np.float32)


def _hinge_servos(model: mujoco.MjModel) -> np.ndarray:
    """Return (nu,) which controls hold a hinge at an angle."""
    on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    hinges = np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE)
    has_stiffness = model.actuator_biasprm[:, 1] < 0
    return np.repeat(on_joint & np.isin(model.actuator_trnid[:, 0], hinges) & has_stiffness, model.actuator_ctrlnum)
