"""Physics gate: how far `Sim` drifts from C MuJoCo in 500 steps.

Both start at the keyframe with the arm's targets moved, either a little or so far that its motors saturate. The gate is
on the arm's joint angles and on the positions of free bodies, which the JSON calls "bottle".
"""

from collections.abc import Iterator

import jax
import mujoco
import numpy as np

import mjxsim
from bench.measure import Row, status
from bench.workload import Workload, count_contacts
from mjxsim.keyframes import posed

CHECKPOINTS = (1, 10, 50, 200, 500)  # steps
ARM_RAD = 1.9e-6
ARM_AT_LIMIT_RAD = 1e-5
BOTTLE_M = 2.3e-5


def run(work: Workload, at_limits: bool = False, physics: str = "auto") -> Iterator[Row]:
    sim, _ = work.sim(1, physics, substeps=1)
    if at_limits:
        motion = "at force limits"
        row = follow(sim, work.model, work.keyframe, swing=0.4, limit=ARM_AT_LIMIT_RAD)
    else:
        motion = "within force limits"
        row = follow(sim, work.model, work.keyframe, swing=0.04, limit=ARM_RAD)
    yield {"config": {"physics": sim.physics, "motion": motion}} | row


def follow(sim: mjxsim.Sim, model: mujoco.MjModel, keyframe: str | None, swing: float, limit: float) -> Row:
    """Step `sim` and C MuJoCo side by side.

    Args:
        sim: One world, with one substep to a step.
        model: The model that C MuJoCo steps.
        keyframe: Where C MuJoCo starts.
        swing: Radians by which the arm's targets are moved, in alternating directions.
        limit: The largest error of an arm joint that passes, in radians.

    Returns:
        The errors at each checkpoint, the worst of each, and the status.
    """
    arm = _arm_actuators(model)
    data = posed(model, keyframe)
    data.ctrl[arm] += swing * (-1.0) ** np.arange(len(arm))
    ctrl = data.ctrl.astype(np.float32)
    data.ctrl = ctrl  # so that both sides get the same rounded controls
    state = sim.reset(jax.random.key(0))

    checkpoints: list[Row] = []
    steps_at_force_limit = 0
    for step in range(1, CHECKPOINTS[-1] + 1):
        mujoco.mj_step(model, data)
        state = sim.step(state, ctrl[None])
        if (data.actuator_force[arm, None] == model.actuator_forcerange[arm]).any():
            steps_at_force_limit += 1
        if step in CHECKPOINTS:
            errors = _errors(model, np.asarray(state.data.qpos[0]), data.qpos)
            contacts = {"contacts": count_contacts(state), "reference_contacts": data.ncon}
            checkpoints.append({"steps": step, **errors, **contacts})

    # NumPy's maximum keeps a NaN, which then fails the gate.
    worst = {name: float(np.max([checkpoint[name] for checkpoint in checkpoints])) for name in errors}
    passed = worst["arm_max_error_rad"] <= limit and worst["bottle_position_error_m"] <= BOTTLE_M
    return {**worst, "steps_at_force_limit": steps_at_force_limit, "checkpoints": checkpoints, "status": status(passed)}


def _arm_actuators(model: mujoco.MjModel) -> np.ndarray:
    """List the ids of the actuators that drive hinges."""
    on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
    joint_types = model.jnt_type[model.actuator_trnid[on_joints, 0]]
    return on_joints[joint_types == mujoco.mjtJoint.mjJNT_HINGE]


def _errors(model: mujoco.MjModel, qpos: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    error = np.abs(qpos - reference)
    arm_angles = model.jnt_qposadr[model.actuator_trnid[_arm_actuators(model), 0]]
    free_positions = model.jnt_qposadr[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE][:, None] + np.arange(3)
    return {
        "arm_max_error_rad": float(error[arm_angles].max(initial=0)),
        "bottle_position_error_m": float(np.linalg.norm(error[free_positions], axis=1).max(initial=0)),
        "qpos_max_error": float(error.max()),
    }
