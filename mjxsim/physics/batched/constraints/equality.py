"""Equality constraints: connects, welds, and couplings of joints or tendons."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, part, take
from mjxsim.physics.batched.constraints.rows import Rows, soften
from mjxsim.physics.batched.dynamics.forces import Linkage, scalar_positions
from mjxsim.physics.batched.dynamics.kinematics import Poses
from mjxsim.physics.batched.dynamics.rigid_body import Velocities
from mjxsim.physics.model import Model, moved_by


class Gap(NamedTuple):
    """Quantities that should be zero."""

    jacobian: Array
    error: Array
    drift: Array  # The error's acceleration when qacc is zero.
    invweight: Array


def _equality(m: Model, ids: np.ndarray, gap: Gap, size: Array, qvel: Array, active: Array) -> Rows:
    softness = (take(m.eq_solref, ids), take(m.eq_solimp, ids), gap.invweight)
    reference, weight = soften(m, *softness, gap.error, keep(la.dot(gap.jacobian, qvel[None])), size)
    unbounded = column(np.full(len(ids), np.inf))
    return Rows(gap.jacobian, reference - gap.drift, weight * take(active, ids), -unbounded, unbounded)


def _tied_ends(m: Model, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For both ends of each connect or weld in turn: the body; which ends are sites; and those sites."""
    ends = np.stack([m.eq_obj1id[ids], m.eq_obj2id[ids]], 1).ravel()
    at_site = np.flatnonzero(np.repeat(m.eq_objtype[ids] == int(mujoco.mjtObj.mjOBJ_SITE), 2))
    return la.put(ends, at_site, m.site_bodyid[ends[at_site]]), at_site, ends[at_site]


def _position_gap(m: Model, ids: np.ndarray, poses: Poses, axes: Array, moving: Velocities) -> Gap:
    """From the second anchor to the first."""
    body, at_site, sites = _tied_ends(m, ids)
    order = np.where(m.eq_type[ids, None] == mjx.EqType.WELD, [3, 4, 5, 0, 1, 2], np.arange(6))
    local = m.eq_data[ids[:, None], order].reshape(len(body), 3, -1)
    local = la.put(local, at_site, take(m.site_pos, sites))
    point = keep(take(poses.xpos, body) + la.apply(take(poses.xmat, body), local))

    lever = keep(point - take(poses.subtree_com, m.body_rootid[body]))
    cvel, cacc = take(moving.cvel, body), take(moving.drift, body)
    speed = keep(part(cvel, 3, 6) + la.cross(part(cvel, 0, 3), lever))
    drift = keep(part(cacc, 3, 6) + la.cross(part(cacc, 0, 3), lever) + la.cross(part(cvel, 0, 3), speed))
    pull = keep(la.wrench(point[:, None], column(np.eye(3))[None]))
    jacobian = la.dot(pull[:, :, None], axes[None, None]) * column(moved_by(m)[body])[:, None]
    invweight = take(m.body_invweight0[:, :1], body) * column(np.ones(3))
    jacobian, error, drift = (x[::2] - x[1::2] for x in (jacobian, point, drift))
    return keep(Gap(jacobian, error, drift, invweight[::2] + invweight[1::2]))


def _rotation_gap(m: Model, ids: np.ndarray, poses: Poses, moving: Velocities) -> Gap:
    """The vector part of the quaternion between a weld's two frames, times its torquescale."""
    body, at_site, sites = _tied_ends(m, ids)
    relative, scale = take(m.eq_data, ids)[:, None, 6:10], take(m.eq_data, ids)[:, 10:11]
    local = la.join([relative, column([[[1, 0, 0, 0]]])], 1).reshape(len(body), 4, -1)
    quat = keep(la.quat_mul(take(poses.xquat, body), la.put(local, at_site, take(m.site_quat, sites))))
    first, second = quat[::2], la.conjugate(quat[1::2])

    def pure(x: Array) -> Array:
        return keep(column([0, 1, 1, 1]) * take(x, (0, 0, 1, 2), -2))

    def seen(x: Array) -> Array:
        """(welds, n, 4, worlds) between the two frames' quaternions, as the error is."""
        return part(keep(la.quat_mul(keep(la.quat_mul(second[:, None], x)), first[:, None])), 1, 4) * scale[:, None]

    spin, spin_rate = pure(take(moving.cvel, body)), pure(take(moving.drift, body))
    apart = spin[::2] - spin[1::2]
    bend = (spin_rate[::2] - spin_rate[1::2]) / 2 + (la.quat_mul(apart, spin[::2]) - la.quat_mul(spin[1::2], apart)) / 4
    sign = column(moved_by(m)[body[::2]]) - column(moved_by(m)[body[1::2]])
    jacobian = seen(pure(poses.cdof)[None] * sign[:, :, None] / 2).swapaxes(1, 2)
    invweight = take(m.body_invweight0[:, 1:], body) * column(np.ones(3))
    error = part(la.quat_mul(second, first), 1, 4) * scale
    return keep(Gap(jacobian, error, seen(keep(bend)[:, None])[:, 0], invweight[::2] + invweight[1::2]))


def ties(m: Model, poses: Poses, axes: Array, moving: Velocities, qvel: Array, active: Array) -> list[Rows]:
    """Connects, then welds."""
    found = []
    for kind in (mjx.EqType.CONNECT, mjx.EqType.WELD):
        ids = np.flatnonzero(m.eq_type == kind)
        if not ids.size:
            continue
        gap = _position_gap(m, ids, poses, axes, moving)
        if kind == mjx.EqType.WELD:
            gap = keep(jax.tree.map(lambda *x: la.join(x, 1), gap, _rotation_gap(m, ids, poses, moving)))
        each = np.repeat(np.arange(len(ids)), gap.error.shape[1])
        size = take(keep(jnp.sqrt(la.dot(gap.error, gap.error))), each)
        found.append(
            _equality(m, ids[each], Gap(*(x.reshape(len(each), *x.shape[2:]) for x in gap)), size, qvel, active)
        )
    return found


def couplings(m: Model, tendon: Linkage, qpos: Array, qvel: Array, active: Array) -> list[Rows]:
    """Equalities that make one joint or tendon a polynomial of another."""
    ids = np.concatenate([np.flatnonzero(m.eq_type == kind) for kind in (mjx.EqType.JOINT, mjx.EqType.TENDON)])
    if not ids.size:
        return []
    on_tendon, ends = m.eq_type[ids] == mjx.EqType.TENDON, np.stack([m.eq_obj1id[ids], m.eq_obj2id[ids]])
    first, second = np.where(on_tendon, m.nv + np.maximum(ends, 0), m.jnt_dofadr[np.where(on_tendon, 0, ends)])
    paired = column(ends[1] >= 0)
    length = scalar_positions(m, qpos - m.qpos0)
    if on_tendon.any():
        length = la.join([length, tendon.along(scalar_positions(m, qpos)) - m.tendon_length0])
    basis = la.join([column(np.eye(m.nv)), tendon.jacobian])
    invweight = la.join([m.dof_invweight0, m.tendon_invweight0])

    x, c = take(length, second) * paired, take(m.eq_data, ids).swapaxes(0, 1)
    error = keep(take(length, first) - (c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * c[4])))))
    slope = paired * (c[1] + x * (2 * c[2] + x * (3 * c[3] + x * 4 * c[4])))
    jacobian = keep(take(basis, first) - slope[:, None] * take(basis, second))
    invweight = take(invweight, first) + paired * take(invweight, second)
    return [_equality(m, ids, Gap(jacobian, error, 0, invweight), error, qvel, active)]
