"""Finding an arm and an object in any scene, and moving the arm's hand."""

from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from render.support.errors import UserError
from render.support.names import find, names


def find_loosely(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Like `find`, but "pinch" also matches "arm/gripper/pinch" if nothing else does."""
    known = names(model, kind)
    matches = [full for full in known if full.endswith("/" + name)]
    return find(model, kind, matches[0] if name not in known and len(matches) == 1 else name)


def free_joint_address(model: mujoco.MjModel, body: int) -> int:
    """Where a free body's position starts in qpos."""
    joint = model.body_jntadr[body]
    if joint < 0 or model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_FREE:
        raise UserError(f"body {model.body(body).name!r} needs a <freejoint/> to be the task's object")
    return int(model.jnt_qposadr[joint])


class Arm:
    """The position servos between the world and a site, driven by that site's velocity."""

    def __init__(self, model: mujoco.MjModel, site: str, home: mujoco.MjData) -> None:
        self.site = find_loosely(model, "site", site)
        self.body, chain = int(model.site_bodyid[self.site]), set()
        body = self.body
        while body:
            chain.add(body)
            body = model.body_parentid[body]
        on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        self.actuators = on_joints[[model.jnt_bodyid[model.actuator_trnid[a, 0]] in chain for a in on_joints]]
        gain, bias = model.actuator_gainprm[self.actuators, 0], model.actuator_biasprm[self.actuators]
        if len(gain) < 3 or (gain != -bias[:, 1]).any() or (model.actuator_gear[self.actuators, 0] != 1).any():
            raise UserError(f"site {site!r} must be moved by three or more joints, each with a <position> actuator")
        joints = model.actuator_trnid[self.actuators, 0]
        self.qpos, self.dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.stiffness = gain.astype(np.float32)
        # A servo whose target leads it by this many seconds of motion moves at just that speed.
        self.lead = ((model.dof_damping[self.dofs] - bias[:, 2]) / gain).astype(np.float32)
        self.home_ctrl = home.ctrl.astype(np.float32)
        self.home_position = home.site_xpos[self.site].astype(np.float32)
        self.home_axes = home.site_xmat[self.site].reshape(3, 3).T.astype(np.float32)
        self._names = {
            "site": model.site(self.site).name,
            "joints": [model.joint(joint).name for joint in joints],
            "actuators": [model.actuator(actuator).name for actuator in self.actuators],
        }

    def describe(self) -> dict[str, Any]:
        """What `drive` needs, in the order of the joints."""
        return self._names | {
            "stiffness": self.stiffness.tolist(),
            "lead": self.lead.tolist(),
            "axes": self.home_axes.tolist(),
        }

    def position(self, data: mjx.Data) -> jax.Array:
        return data.site_xpos[self.site]

    def velocity(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        return (self._jacobian(model, data)[:3] * data.qvel[self.dofs][None]).sum(1)

    def drive(self, model: mjx.Model, data: mjx.Data, velocity: jax.Array, dt: float) -> jax.Array:
        """The ctrl that moves the site at `velocity` for `dt` seconds, and turns it back to how it faces at home."""
        turn = 0.5 * jnp.cross(data.site_xmat[self.site].T, self.home_axes).sum(0)
        jacobian, twist = self._jacobian(model, data), jnp.concatenate([velocity, turn / (3 * dt)])
        with jax.default_matmul_precision("highest"):
            speeds = jacobian.T @ jnp.linalg.solve(jacobian @ jacobian.T + 1e-3 * jnp.eye(6), twist)
        sag = (data.qfrc_bias - data.qfrc_gravcomp)[self.dofs] / self.stiffness
        targets = data.qpos[self.qpos] + speeds * (self.lead + dt / 2) + sag
        return jnp.asarray(self.home_ctrl).at[self.actuators].set(targets)

    def _jacobian(self, model: mjx.Model, data: mjx.Data) -> jax.Array:
        """(6, joints): linear rows, then angular."""
        spin, slide = data.cdof[self.dofs, :3], data.cdof[self.dofs, 3:]
        lever = self.position(data) - data.subtree_com[model.body_rootid[self.body]]
        return jnp.concatenate([slide + jnp.cross(spin, lever[None]), spin], 1).T
