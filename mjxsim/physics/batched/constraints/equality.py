"""Equality constraints: connects, welds, and couplings of joints or tendons."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, part, take, times_mask
from mjxsim.physics.batched.constraints.rows import Rows, Softness, aref_and_weight
from mjxsim.physics.batched.dynamics.kinematics import Poses, dof_positions
from mjxsim.physics.batched.dynamics.rigid_body import Velocities
from mjxsim.physics.batched.dynamics.transmission import Transmission, dof_or_tendon_row, dofs_then_tendons
from mjxsim.physics.model.shared import Model, moved_by

# A connect or weld has two ends. An array over ends lists each constraint's first and then its second.
_FIRST = slice(0, None, 2)
_SECOND = slice(1, None, 2)
# Where eq_data holds the anchors of the first end and the second.
_CONNECT_ANCHORS = (0, 1, 2, 3, 4, 5)
_WELD_ANCHORS = (3, 4, 5, 0, 1, 2)
_WELD_RELQUAT = slice(6, 10)
_WELD_TORQUESCALE = slice(10, 11)


class _Error(NamedTuple):
    """Quantities that equalities hold at zero."""

    jacobian: Array
    pos: Array
    bias: Array | int  # Their acceleration when qacc is zero.
    invweight: Array


class _Ends(NamedTuple):
    """Ends of some connects or welds."""

    body: np.ndarray  # (ends,)
    at_site: np.ndarray  # The indices of the ends that are sites.
    site: np.ndarray  # Those sites' ids.


def connects_and_welds(
    m: Model, poses: Poses, world_cdof: Array, velocities: Velocities, qvel: Array, eq_active: Array
) -> list[Rows]:
    """Compute the connects' rows, three each, then the welds', six each. A kind that the model lacks is left out."""
    kinds = []
    for eq_type in (mjx.EqType.CONNECT, mjx.EqType.WELD):
        ids = np.flatnonzero(m.eq_type == eq_type)
        if not ids.size:
            continue
        error = _position_error(m, ids, poses, world_cdof, velocities)
        if eq_type == mjx.EqType.WELD:
            rotation = _rotation_error(m, ids, poses, velocities)
            error = barrier(jax.tree.map(lambda *halves: la.join(halves, 1), error, rotation))
        constraint_of_row = np.repeat(np.arange(len(ids)), error.pos.shape[1])
        violation = take(barrier(jnp.sqrt(la.dot(error.pos, error.pos))), constraint_of_row)
        by_row = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), error)
        kinds.append(_equality_rows(m, ids[constraint_of_row], by_row, violation, qvel, eq_active))
    return kinds


def joint_and_tendon_couplings(
    m: Model, tendons: Transmission, qpos: Array, qvel: Array, eq_active: Array
) -> list[Rows]:
    """Compute the rows, if there are any, that make one joint or tendon a quartic polynomial of another."""
    ids = np.concatenate([np.flatnonzero(m.eq_type == kind) for kind in (mjx.EqType.JOINT, mjx.EqType.TENDON)])
    if not ids.size:
        return []
    is_tendon = m.eq_type[ids] == mjx.EqType.TENDON
    first = dof_or_tendon_row(m, m.eq_obj1id[ids], is_tendon)
    second = dof_or_tendon_row(m, m.eq_obj2id[ids], is_tendon)
    has_second_mask = constant(m.eq_obj2id[ids] >= 0)

    # Each of these has a row for every dof, then one for every tendon.
    lengths = dof_positions(m, qpos - m.qpos0)
    if is_tendon.any():
        lengths = la.join([lengths, tendons.from_dofs(dof_positions(m, qpos)) - m.tendon_length0])
    jacobians = dofs_then_tendons(m, tendons).jacobian
    invweights = la.join([m.dof_invweight0, m.tendon_invweight0])

    x = take(lengths, second) * has_second_mask
    coef = take(m.eq_data, ids).swapaxes(0, 1)
    target = coef[0] + x * (coef[1] + x * (coef[2] + x * (coef[3] + x * coef[4])))
    slope = has_second_mask * (coef[1] + x * (2 * coef[2] + x * (3 * coef[3] + x * 4 * coef[4])))
    error = _Error(
        jacobian=barrier(take(jacobians, first) - slope[:, None] * take(jacobians, second)),
        pos=barrier(take(lengths, first) - target),
        bias=0,
        invweight=take(invweights, first) + has_second_mask * take(invweights, second),
    )
    return [_equality_rows(m, ids, error, error.pos, qvel, eq_active)]


def _equality_rows(m: Model, ids: np.ndarray, error: _Error, violation: Array, qvel: Array, eq_active: Array) -> Rows:
    """Build the rows, whose equalities `ids` gives."""
    softness = Softness(take(m.eq_solref, ids), take(m.eq_solimp, ids), error.invweight)
    vel = barrier(la.dot(error.jacobian, qvel[None]))
    aref, weight = aref_and_weight(m, softness, error.pos, vel, violation)
    unbounded = constant(np.full(len(ids), np.inf))
    return Rows(
        jacobian=error.jacobian,
        aref=aref - error.bias,
        weight=times_mask(weight, take(eq_active, ids)),
        min_force=-unbounded,
        max_force=unbounded,
    )


def _ends(m: Model, ids: np.ndarray) -> _Ends:
    objects = np.stack([m.eq_obj1id[ids], m.eq_obj2id[ids]], 1).ravel()
    at_site = np.flatnonzero(np.repeat(m.eq_objtype[ids] == int(mujoco.mjtObj.mjOBJ_SITE), 2))
    site = objects[at_site]
    body = objects.copy()
    body[at_site] = m.site_bodyid[site]
    return _Ends(body, at_site, site)


def _position_error(m: Model, ids: np.ndarray, poses: Poses, world_cdof: Array, velocities: Velocities) -> _Error:
    """Compute the vector from the second anchor to the first; (constraints, 3, ...)."""
    ends = _ends(m, ids)
    columns = np.where(m.eq_type[ids, None] == mjx.EqType.WELD, _WELD_ANCHORS, _CONNECT_ANCHORS)
    local = m.eq_data[ids[:, None], columns].reshape(len(ends.body), 3, -1)
    local = la.put(local, ends.at_site, take(m.site_pos, ends.site))
    anchor = barrier(take(poses.xpos, ends.body) + la.mat_vec(take(poses.xmat, ends.body), local))

    lever = barrier(anchor - take(poses.subtree_com, m.body_rootid[ends.body]))
    cvel = take(velocities.cvel, ends.body)
    cacc = take(velocities.cacc_bias, ends.body)
    velocity = barrier(la.linear(cvel) + la.cross(la.angular(cvel), lever))
    bias = barrier(la.linear(cacc) + la.cross(la.angular(cacc), lever) + la.cross(la.angular(cvel), velocity))

    unit_wrenches = barrier(la.wrench(anchor[:, None], constant(np.eye(3))[None]))
    jacobian = la.dot(unit_wrenches[:, :, None], world_cdof[None, None])
    jacobian = times_mask(jacobian, constant(moved_by(m)[ends.body])[:, None])
    invweight = take(m.body_invweight0[:, :1], ends.body) * constant(np.ones(3))
    error = _Error(
        jacobian=jacobian[_FIRST] - jacobian[_SECOND],
        pos=anchor[_FIRST] - anchor[_SECOND],
        bias=bias[_FIRST] - bias[_SECOND],
        invweight=invweight[_FIRST] + invweight[_SECOND],
    )
    return barrier(error)


def _angular_as_quat(spatial: Array) -> Array:
    """Compute the quaternion (0, x, y, z) of a spatial vector's angular half."""
    xyz_mask = constant([0, 1, 1, 1])
    return barrier(xyz_mask * take(spatial, (0, 0, 1, 2), -2))


def _rotation_error(m: Model, ids: np.ndarray, poses: Poses, velocities: Velocities) -> _Error:
    """Compute the vector part of the quaternion between a weld's two frames, times its torquescale; (welds, 3, ...)."""
    ends = _ends(m, ids)
    relquat = take(m.eq_data, ids)[:, None, _WELD_RELQUAT]
    torquescale = take(m.eq_data, ids)[:, _WELD_TORQUESCALE]
    local = la.join([relquat, constant([[[1, 0, 0, 0]]])], 1).reshape(len(ends.body), 4, -1)
    local = la.put(local, ends.at_site, take(m.site_quat, ends.site))
    quat = barrier(la.quat_mul(take(poses.xquat, ends.body), local))
    first = quat[_FIRST]
    second_inverse = la.conjugate(quat[_SECOND])

    def as_error(world_quats: Array) -> Array:
        """Compute (welds, n, 4, worlds) taken between the two frames and scaled, as the error is."""
        left = barrier(la.quat_mul(second_inverse[:, None], world_quats))
        both = barrier(la.quat_mul(left, first[:, None]))
        return part(both, 1, 4) * torquescale[:, None]

    spin = _angular_as_quat(take(velocities.cvel, ends.body))
    spin_rate = _angular_as_quat(take(velocities.cacc_bias, ends.body))
    relative_spin = spin[_FIRST] - spin[_SECOND]
    coriolis = la.quat_mul(relative_spin, spin[_FIRST]) - la.quat_mul(spin[_SECOND], relative_spin)
    bias = barrier((spin_rate[_FIRST] - spin_rate[_SECOND]) / 2 + coriolis / 4)

    dof_sign = constant(moved_by(m)[ends.body[_FIRST]]) - constant(moved_by(m)[ends.body[_SECOND]])
    invweight = take(m.body_invweight0[:, 1:], ends.body) * constant(np.ones(3))
    error = _Error(
        jacobian=as_error(_angular_as_quat(poses.cdof)[None] * dof_sign[:, :, None] / 2).swapaxes(1, 2),
        pos=part(la.quat_mul(second_inverse, first), 1, 4) * torquescale,
        bias=as_error(bias[:, None])[:, 0],
        invweight=invweight[_FIRST] + invweight[_SECOND],
    )
    return barrier(error)
