"""Forward kinematics: from joint positions to the poses of bodies, geoms, sites and cameras."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from mujoco import mjtJoint, mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, barrier, constant, take
from mjxsim.physics.model.shared import Model, ancestry

FREE = int(mjtJoint.mjJNT_FREE)
BALL = int(mjtJoint.mjJNT_BALL)
SLIDE = int(mjtJoint.mjJNT_SLIDE)
HINGE = int(mjtJoint.mjJNT_HINGE)

_NONE = -1  # An id or address that is absent, as in MuJoCo.
_IDENTITY = constant([[1, 0, 0, 0]])
_ZERO = constant([[0, 0, 0]])


class Poses(NamedTuple):
    """Mjx.Data fields of the same names, worlds last."""

    xpos: Array
    xquat: Array
    xmat: Array
    xanchor: Array
    xaxis: Array
    xipos: Array
    ximat: Array
    subtree_com: Array
    cdof: Array


class QuaternionJoints(NamedTuple):
    """Ball and free joints, and where their rotations are stored."""

    ids: np.ndarray  # (joints,)
    qpos: np.ndarray  # (joints, 4): indices of the quaternion.
    dofs: np.ndarray  # (joints, 3): indices of the angular velocity.


class _Links(NamedTuple):
    """Tree with at most one joint per link: the bodies, then a link for each joint that is not its body's last."""

    parent: np.ndarray
    joint: np.ndarray  # Or _NONE.
    body: np.ndarray  # The body whose offset from its parent the link applies, or _NONE.
    of_joint: np.ndarray  # (njnt,): each joint's link.


class _Frames(NamedTuple):
    xpos: Array
    xquat: Array
    xmat: Array
    xanchor: Array
    xaxis: Array


def kinematics(m: Model, qpos: Array, mocap_pos: Array, mocap_quat: Array) -> Poses:
    """Compute the poses of the bodies and joints: `mj_kinematics`, and `mj_comPos` without the inertias."""
    frames = barrier(_frames(m, qpos, mocap_pos, mocap_quat))
    xipos = barrier(frames.xpos + la.mat_vec(frames.xmat, m.body_ipos))
    ximat = barrier(la.mat_mul(frames.xmat, la.quat_to_mat(m.body_iquat)))
    subtree_com = barrier(_subtree_com(m, xipos))
    cdof = barrier(_cdof(m, frames, subtree_com))
    return Poses(**frames._asdict(), xipos=xipos, ximat=ximat, subtree_com=subtree_com, cdof=cdof)


# Those of mjx.Data that `write_poses` sets.
POSE_FIELDS = (*Poses._fields, "geom_xpos", "geom_xmat", "site_xpos", "site_xmat", "cam_xpos", "cam_xmat")


def local_to_global(poses: Poses, body: np.ndarray, pos: Array, quat: Array) -> tuple[Array, Array]:
    """Compute the world positions and rotation matrices of frames that are fixed to bodies."""
    body_mat = take(poses.xmat, body)
    xpos = take(poses.xpos, body) + la.mat_vec(body_mat, pos)
    xmat = la.mat_mul(body_mat, barrier(la.quat_to_mat(quat)))
    return barrier((xpos, xmat))


def write_poses(m: Model, data: mjx.Data, poses: Poses) -> mjx.Data:
    """Return batched data with these poses, and those of the geoms, sites and cameras that follow from them."""
    fields = poses._asdict()
    fields["geom_xpos"], fields["geom_xmat"] = local_to_global(poses, m.geom_bodyid, m.geom_pos, m.geom_quat)
    fields["site_xpos"], fields["site_xmat"] = local_to_global(poses, m.site_bodyid, m.site_pos, m.site_quat)
    fields["cam_xpos"], fields["cam_xmat"] = local_to_global(poses, m.cam_bodyid, m.cam_pos, m.cam_quat)
    data = data.replace(**la.worlds_first(fields, len(data.qpos)))
    if m.cam_mode.any():  # Some camera tracks or targets a body.
        return m.shared.each_world(mjx.camlight, m.leaves, data)
    return data


def refresh_poses(m: Model, data: mjx.Data) -> mjx.Data:
    """Return batched data whose poses match its qpos."""
    qpos, mocap_pos, mocap_quat = la.worlds_last((data.qpos, data.mocap_pos, data.mocap_quat))
    return write_poses(m, data, kinematics(m, qpos, mocap_pos, mocap_quat))


def index_in_joint(m: Model) -> np.ndarray:
    """Compute (nv,): each dof's place among those of its joint."""
    return np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]


def dof_positions(m: Model, qpos: Array) -> Array:
    """Compute (nv, worlds): each dof's coordinate. It has no meaning for the rotations of ball and free joints."""
    return take(qpos, m.jnt_qposadr[m.dof_jntid] + index_in_joint(m))


def quaternion_joints(m: Model) -> QuaternionJoints:
    ids = np.flatnonzero(np.isin(m.jnt_type, (FREE, BALL)))
    translation = np.where(m.jnt_type[ids] == FREE, 3, 0)  # A free joint's comes before its rotation.
    return QuaternionJoints(
        ids=ids,
        qpos=(m.jnt_qposadr[ids] + translation)[:, None] + np.arange(4),
        dofs=(m.jnt_dofadr[ids] + translation)[:, None] + np.arange(3),
    )


def _links(m: Model) -> _Links:
    parent = list(m.body_parentid)
    joint = [_NONE] * m.nbody
    body = list(range(m.nbody))
    of_joint = np.zeros(m.njnt, int)
    for joint_id, body_id in enumerate(m.jnt_bodyid):
        last_joint = m.body_jntadr[body_id] + m.body_jntnum[body_id] - 1
        if joint_id == last_joint:
            of_joint[joint_id] = body_id
            joint[body_id] = joint_id
            continue
        # A new link goes between the body and its parent, and takes over the body's offset.
        link = len(parent)
        of_joint[joint_id] = link
        parent.append(parent[body_id])
        joint.append(joint_id)
        body.append(body[body_id])
        parent[body_id] = link
        body[body_id] = _NONE
    return _Links(np.array(parent), np.array(joint), np.array(body), of_joint)


def _lookup(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Take entries of a static table, or _NONE where the index is."""
    return np.concatenate([table, [_NONE]])[index]


def _rows_or(table: Array, index: np.ndarray, default: Array) -> Array:
    """Take rows of `table`, or `default` where the index is _NONE."""
    present = index >= 0
    if not present.any():
        return jnp.broadcast_to(default, (len(index), *default.shape[1:]))
    return jnp.where(present[:, None, None], take(table, np.maximum(index, 0)), default)


def _qpos_or(qpos: Array, address: np.ndarray, size: int, default: Array) -> Array:
    """Take `size` numbers of qpos from each address, or `default` where the address is _NONE."""
    present = address >= 0
    if not present.any():
        return default
    index = np.maximum(address, 0)[:, None] + np.arange(size)
    return jnp.where(present[:, None, None], take(qpos, index), default)


def _joint_rotations(m: Model, links: _Links, qpos: Array, mocap_quat: Array) -> Array:
    """Compute (links, 4, worlds): the rotation that each link's joint, or its mocap pose, makes."""
    joint_type = _lookup(m.jnt_type, links.joint)
    address = _lookup(m.jnt_qposadr, links.joint)
    quat = _rows_or(mocap_quat, _lookup(m.body_mocapid, links.body), _IDENTITY)

    hinges = np.flatnonzero(m.jnt_type == HINGE)
    angle = take(qpos - m.qpos0, m.jnt_qposadr[hinges])[:, None]
    hinge_quat = la.axis_angle_to_quat(take(m.jnt_axis, hinges), angle)
    quat = _rows_or(hinge_quat, np.where(joint_type == HINGE, np.searchsorted(hinges, links.joint), _NONE), quat)

    quat_address = np.select([joint_type == FREE, joint_type == BALL], [address + 3, address], _NONE)
    return barrier(_qpos_or(qpos, quat_address, 4, quat))


def _compose_from_root(parent: np.ndarray, quat: Array) -> Array:
    """Compose world orientations from those relative to the parent.

    Every round doubles the length of the chain that each link has composed, so depth costs only its logarithm.
    """
    ancestor = parent
    while ancestor.any():
        quat = barrier(la.quat_mul(take(quat, ancestor), quat))
        ancestor = ancestor[ancestor]
    return barrier(la.normalize(quat))


def _frames(m: Model, qpos: Array, mocap_pos: Array, mocap_quat: Array) -> _Frames:
    links = _links(m)
    joint_type = _lookup(m.jnt_type, links.joint)
    address = _lookup(m.jnt_qposadr, links.joint)
    mocap = _lookup(m.body_mocapid, links.body)
    is_free = joint_type == FREE

    # Each link in its parent's frame: a fixed offset, then the joint's motion.
    offset_pos = _rows_or(m.body_pos, links.body, _ZERO)
    offset_pos = _rows_or(mocap_pos, mocap, offset_pos)
    offset_pos = _qpos_or(qpos, np.where(is_free, address, _NONE), 3, offset_pos)
    offset_quat = _rows_or(m.body_quat, np.where(is_free | (mocap >= 0), _NONE, links.body), _IDENTITY)
    joint_axis = _rows_or(m.jnt_axis, links.joint, _ZERO)
    joint_pos = _rows_or(m.jnt_pos, np.where(is_free, _NONE, links.joint), _ZERO)
    local_quat = barrier(la.quat_mul(offset_quat, _joint_rotations(m, links, qpos, mocap_quat)))

    quat = _compose_from_root(links.parent, local_quat)
    mat = barrier(la.quat_to_mat(quat))

    # With the orientations known, a link's position is a sum of world-frame displacements over its ancestors.
    offset_mat = la.quat_to_mat(offset_quat)
    parent_mat = take(mat, links.parent)
    axis = barrier(la.mat_vec(parent_mat, la.mat_vec(offset_mat, joint_axis)))
    parent_to_anchor = barrier(la.mat_vec(parent_mat, barrier(offset_pos + la.mat_vec(offset_mat, joint_pos))))
    slide = _qpos_or(qpos - m.qpos0, np.where(joint_type == SLIDE, address, _NONE), 1, constant([[0]]))
    pos = la.static_mat_mul(ancestry(links.parent), parent_to_anchor + axis * slide - la.mat_vec(mat, joint_pos))
    return _Frames(
        xpos=pos[: m.nbody],
        xquat=quat[: m.nbody],
        xmat=mat[: m.nbody],
        xanchor=take(pos, links.parent[links.of_joint]) + take(parent_to_anchor, links.of_joint),
        xaxis=take(axis, links.of_joint),
    )


def _subtree_com(m: Model, xipos: Array) -> Array:
    descendants = ancestry(m.body_parentid).T
    moment = la.static_mat_mul(descendants, m.body_mass[:, None] * xipos)
    mass = m.body_subtreemass[:, None]
    return jnp.where(mass < la.MINVAL, xipos, moment / jnp.maximum(mass, la.MINVAL))


def _cdof(m: Model, frames: _Frames, subtree_com: Array) -> Array:
    """Compute (nv, 6, worlds): each dof's motion (rotation, translation) about the centre of mass of its tree."""
    joint_type = m.jnt_type[m.dof_jntid]
    nth = index_in_joint(m)
    translates = (joint_type == SLIDE) | ((joint_type == FREE) & (nth < 3))

    # Ball and free joints turn about the body's axes; a free joint shifts along those of the world, which is body 0.
    body = np.where(translates, 0, m.dof_bodyid)
    xmat_column = 9 * body[:, None] + 3 * np.arange(3) + nth[:, None] % 3
    body_axis = take(frames.xmat.reshape(-1, frames.xmat.shape[-1]), xmat_column)
    uses_body_axis = np.isin(joint_type, (FREE, BALL))
    axis = barrier(jnp.where(uses_body_axis[:, None, None], body_axis, take(frames.xaxis, m.dof_jntid)))

    lever = barrier(take(subtree_com, m.body_rootid[m.dof_bodyid]) - take(frames.xanchor, m.dof_jntid))
    angular = jnp.where(translates[:, None, None], 0, axis)
    linear = jnp.where(translates[:, None, None], axis, la.cross(axis, lever))
    return la.join([angular, linear], -2)
