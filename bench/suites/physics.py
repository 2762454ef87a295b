"""The physics gate: Sim against C MuJoCo, step by step."""

from collections.abc import Iterator
from typing import Any

import jax
import mujoco
import numpy as np

import mjxsim
from bench.measure import Row, status
from bench.workload import Workload
from mjxsim.keyframes import posed

CHECKPOINTS = (1, 10, 50, 200, 500)
ARM_RAD, ARM_AT_LIMIT_RAD, BOTTLE_M = 1.9e-6, 1e-5, 2.3e-5


def arm_actuators(model: mujoco.MjModel) -> np.ndarray:
    on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    return on_joints[model.jnt_type[model.actuator_trnid[on_joints, 0]] == mujoco.mjtJoint.mjJNT_HINGE]


def follow(sim: mjxsim.Sim, model: mujoco.MjModel, keyframe: str | None, swing: float, limit: float) -> Row:
    """Step `sim` (one world, one substep) and C MuJoCo's `model` with the arm's targets moved by `swing` radians."""
    data, arm, state = posed(model, keyframe), arm_actuators(model), sim.reset(jax.random.key(0))
    data.ctrl[arm] += swing * (-1.0) ** np.arange(len(arm))
    data.ctrl = ctrl = data.ctrl.astype(np.float32)
    joints = model.jnt_qposadr[model.actuator_trnid[arm, 0]]
    free = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE][:, None] + np.arange(3)
    checkpoints: list[dict[str, Any]] = []
    saturated = 0
    for step in range(1, CHECKPOINTS[-1] + 1):
        mujoco.mj_step(model, data)
        state = sim.step(state, ctrl[None])
        saturated += bool((data.actuator_force[arm, None] == model.actuator_forcerange[arm]).any())
        if step in CHECKPOINTS:
            error, contact = np.abs(np.asarray(state.data.qpos[0]) - data.qpos), state.data._impl.contact
            errors = (error[joints].max(initial=0), np.linalg.norm(error[free], axis=1).max(initial=0), error.max())
            row = dict(
                zip(("arm_max_error_rad", "bottle_position_error_m", "qpos_max_error"), map(float, errors), strict=True)
            )
            counts = {"contacts": int((contact.dist < contact.includemargin).sum()), "reference_contacts": data.ncon}
            checkpoints.append({"steps": step} | row | counts)
    worst = {name: float(np.max([c[name] for c in checkpoints])) for name in row}
    passed = worst["arm_max_error_rad"] <= limit and worst["bottle_position_error_m"] <= BOTTLE_M
    return worst | {"steps_at_force_limit": saturated, "checkpoints": checkpoints, "status": status(passed)}


def run(work: Workload, at_limits: bool = False, physics: str = "mjx") -> Iterator[Row]:
    sim = work.sim(1, physics, substeps=1)[0]
    limit = ARM_AT_LIMIT_RAD if at_limits else ARM_RAD
    config = {"physics": physics, "motion": f"{'at' if at_limits else 'within'} force limits"}
    yield {"config": config} | follow(sim, work.model, work.keyframe, 0.4 if at_limits else 0.04, limit)
