"""Smooth random motion, different in every world, for demos and benchmarks."""

import mujoco
import numpy as np

from mjxsim.keyframes import posed


class Wander:
    """Controls that swing about a keyframe's."""

    def __init__(self, model: mujoco.MjModel, keyframe: str | None, worlds: int, seed: int = 0) -> None:
        self._home = posed(model, keyframe).ctrl
        low, high = np.where(model.actuator_ctrllimited.astype(bool)[:, None], model.actuator_ctrlrange, [-1, 1]).T
        hinge = np.append(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE, False)
        on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
        angles = hinge[np.where(on_joint, model.actuator_trnid[:, 0], -1)] & (model.actuator_biasprm[:, 1] < 0)
        rng, shape = np.random.default_rng(seed), (worlds, model.nu)
        self._swing = np.where(angles, 0.2, high - low) * rng.uniform(0.3, 1, shape) * rng.choice([-1, 1], shape)
        self._rate, self._range = rng.uniform(1, 3, shape), (low, high)

    def __call__(self, seconds: float) -> np.ndarray:
        """(worlds, nu)"""
        return np.clip(self._home[None] + self._swing * np.sin(self._rate * seconds), *self._range).astype(np.float32)
