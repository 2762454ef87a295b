"""From joint positions to the poses of everything, for all worlds at once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from mujoco import mjtJoint, mjx

from mjxsim.physics import algebra as la
from mjxsim.physics.algebra import Array, column, keep, take
from mjxsim.physics.model import Model, ancestry

FREE, BALL, SLIDE, HINGE = (int(getattr(mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "BALL", "SLIDE", "HINGE"))
_IDENTITY, _ORIGIN = column([[1, 0, 0, 0]]), column([[0, 0, 0]])


class Poses(NamedTuple):
    """The mjx.Data fields of the same names, worlds last."""

    xpos: Array
    xquat: Array
    xmat: Array
    xanchor: Array
    xaxis: Array
    xipos: Array
    ximat: Array
    subtree_com: Array
    cdof: Array


def _links(m: Model) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The tree with at most one joint per link: the bodies, then a link for each joint that is not its body's last.

    Returns each link's parent, its joint and the body whose offset it applies (-1 for none), and each joint's link.
    """
    parent, joint, body = list(m.body_parentid), [-1] * m.nbody, list(range(m.nbody))
    link = np.zeros(m.njnt, int)
    for j, b in enumerate(m.jnt_bodyid):
        if j == m.body_jntadr[b] + m.body_jntnum[b] - 1:
            link[j], joint[b] = b, j
        else:
            link[j] = len(parent)
            parent, joint, body = [*parent, parent[b]], [*joint, j], [*body, body[b]]
            parent[b], body[b] = link[j], -1
    return np.array(parent), np.array(joint), np.array(body), link


def _pick(table: Array, index: np.ndarray, default: Array) -> Array:
    """Rows of `table`, or `default` where the index is -1."""
    if (index < 0).all():
        return jnp.broadcast_to(default, (len(index), *default.shape[1:]))
    return jnp.where((index >= 0)[:, None, None], take(table, np.maximum(index, 0)), default)


def _from_qpos(qpos: Array, address: np.ndarray, size: int, default: Array) -> Array:
    """`size` numbers of qpos from each address, or `default` where the address is -1."""
    if (address < 0).all():
        return default
    return jnp.where(
        (address >= 0)[:, None, None], take(qpos, np.maximum(address, 0)[:, None] + np.arange(size)), default
    )


def _frames(m: Model, qpos: Array, mocap_pos: Array, mocap_quat: Array) -> tuple[Array, ...]:
    """xpos, xquat, xmat, xanchor and xaxis."""
    parent, joint, body, link = _links(m)
    kind, address = np.append(m.jnt_type, -1)[joint], np.append(m.jnt_qposadr, -1)[joint]
    mocap = np.append(m.body_mocapid, -1)[body]
    at = {k: np.where(kind == k, address, -1) for k in (FREE, BALL, SLIDE, HINGE)}
    axis, pivot = _pick(m.jnt_axis, joint, _ORIGIN), _pick(m.jnt_pos, np.where(kind == FREE, -1, joint), _ORIGIN)

    # Each link in its parent's frame: a fixed offset, then the joint's motion.
    offset = _from_qpos(qpos, at[FREE], 3, _pick(mocap_pos, mocap, _pick(m.body_pos, body, _ORIGIN)))
    rest = _pick(m.body_quat, np.where((kind == FREE) | (mocap >= 0), -1, body), _IDENTITY)
    hinges = np.flatnonzero(m.jnt_type == HINGE)
    angle = take(qpos - m.qpos0, m.jnt_qposadr[hinges])[:, None]
    turn = la.axis_angle_to_quat(take(m.jnt_axis, hinges), angle)
    turn = _pick(turn, np.where(kind == HINGE, np.searchsorted(hinges, joint), -1), _pick(mocap_quat, mocap, _IDENTITY))
    turn = _from_qpos(qpos, np.where(kind == FREE, address + 3, at[BALL]), 4, turn)
    quat = keep(la.quat_mul(rest, keep(turn)))

    # Every round doubles the length of the chain that each link has composed, so depth costs only its logarithm.
    above = parent
    while above.any():
        quat, above = keep(la.quat_mul(take(quat, above), quat)), above[above]
    quat = keep(la.normalize(quat))
    mat = keep(la.quat_to_mat(quat))

    rest_mat, parent_mat = la.quat_to_mat(rest), take(mat, parent)
    world_axis = keep(la.apply(parent_mat, la.apply(rest_mat, axis)))
    to_anchor = keep(la.apply(parent_mat, keep(offset + la.apply(rest_mat, pivot))))
    slide = _from_qpos(qpos - m.qpos0, at[SLIDE], 1, column([[0]]))
    pos = la.mix(ancestry(parent), to_anchor + world_axis * slide - la.apply(mat, pivot))
    anchor = take(pos, parent[link]) + take(to_anchor, link)
    return pos[: m.nbody], quat[: m.nbody], mat[: m.nbody], anchor, take(world_axis, link)


def _subtree_com(m: Model, xipos: Array) -> Array:
    below, mass = ancestry(m.body_parentid).T, m.body_mass[:, None]
    subtree_mass = m.body_subtreemass[:, None]
    return jnp.where(subtree_mass < la.TINY, xipos, la.mix(below, mass * xipos) / jnp.maximum(subtree_mass, la.TINY))


def _cdof(m: Model, xmat: Array, xanchor: Array, xaxis: Array, com: Array) -> Array:
    """Each dof's motion (rotation, translation) about the centre of mass of its tree."""
    kind, nth = m.jnt_type[m.dof_jntid], np.arange(m.nv) - m.jnt_dofadr[m.dof_jntid]
    shifts = (kind == SLIDE) | (kind == FREE) & (nth < 3)
    # Ball and free joints turn about the body's axes; a free joint shifts along those of the world, which is body 0.
    entries = 9 * np.where(shifts, 0, m.dof_bodyid)[:, None] + 3 * np.arange(3) + nth[:, None] % 3
    body_axis = take(xmat.reshape(-1, xmat.shape[-1]), entries)
    axis = keep(jnp.where(np.isin(kind, (FREE, BALL))[:, None, None], body_axis, take(xaxis, m.dof_jntid)))
    lever = keep(take(com, m.body_rootid[m.dof_bodyid]) - take(xanchor, m.dof_jntid))
    shift = shifts[:, None, None]
    return la.join([jnp.where(shift, 0, axis), jnp.where(shift, axis, la.cross(axis, lever))], -2)


def attached(poses: Poses, body: np.ndarray, pos: Array, quat: Array) -> tuple[Array, Array]:
    """World positions and rotation matrices of frames fixed to bodies."""
    mat = take(poses.xmat, body)
    return keep((take(poses.xpos, body) + la.apply(mat, pos), la.compose(mat, keep(la.quat_to_mat(quat)))))


def kinematics(m: Model, qpos: Array, mocap_pos: Array, mocap_quat: Array) -> Poses:
    xpos, xquat, xmat, xanchor, xaxis = keep(_frames(m, qpos, mocap_pos, mocap_quat))
    xipos, ximat = keep((xpos + la.apply(xmat, m.body_ipos), la.compose(xmat, la.quat_to_mat(m.body_iquat))))
    com = keep(_subtree_com(m, xipos))
    return Poses(xpos, xquat, xmat, xanchor, xaxis, xipos, ximat, com, keep(_cdof(m, xmat, xanchor, xaxis, com)))


def write_poses(m: Model, data: mjx.Data, poses: Poses) -> mjx.Data:
    """Batched data with these poses, and those of the geoms, sites and cameras that follow from them."""
    found = poses._asdict()
    for kind in ("geom", "site", "cam"):
        frames = (getattr(m, f"{kind}_{name}") for name in ("bodyid", "pos", "quat"))
        found[f"{kind}_xpos"], found[f"{kind}_xmat"] = attached(poses, *frames)
    data = data.replace(**la.worlds_first(found, len(data.qpos)))
    return m.shared.each_world(mjx.camlight, m.leaves, data) if m.cam_mode.any() else data


def refresh_poses(m: Model, data: mjx.Data) -> mjx.Data:
    """Batched data whose poses match its qpos."""
    return write_poses(m, data, kinematics(m, *la.worlds_last((data.qpos, data.mocap_pos, data.mocap_quat))))
