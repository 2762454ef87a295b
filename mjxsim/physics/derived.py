"""Constants that MuJoCo's compiler derives from other model fields, recomputed for randomised worlds.

This is `mj_setConst` in JAX, and the geoms' bounding volumes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import MjModel, mjtGeom, mjtObj, mjx

from mjxsim.physics.algebra import conjugate, quat_mul
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE, SLIDE, refresh_poses
from mjxsim.physics.model.shared import Leaves, Model, SharedModel, ancestry, moved_by

# The fields that decide the bodies' poses, their centres of mass, the inertia matrix, and the paths of tendons.
_POSE = {"qpos0", "body_pos", "body_quat", "jnt_pos", "jnt_axis"}
_COM = _POSE | {"body_mass", "body_ipos"}
_INERTIA = _COM | {"body_inertia", "body_iquat", "dof_armature", "tendon_armature"}
_TENDON_PATH = _POSE | {"site_pos", "site_quat", "geom_pos", "geom_quat", "geom_size", "wrap_prm"}

# Each derived field, and the fields that it can depend on.
DERIVED = {
    "geom_rbound": {"geom_size"},
    "geom_aabb": {"geom_size"},
    "body_subtreemass": {"body_mass"},
    "stat.meanmass": {"body_mass"},
    "body_invweight0": _INERTIA,
    "dof_invweight0": _INERTIA,
    "dof_M0": _INERTIA,
    "stat.meaninertia": _INERTIA,
    "cam_pos0": _POSE | {"cam_pos"},
    "cam_poscom0": _COM | {"cam_pos"},
    "cam_mat0": _POSE | {"cam_quat"},
    "light_pos0": _POSE | {"light_pos"},
    "light_poscom0": _COM | {"light_pos"},
    "light_dir0": _POSE | {"light_dir"},
    "tendon_length0": _TENDON_PATH,
    "tendon_invweight0": _INERTIA | _TENDON_PATH,
    "actuator_acc0": _INERTIA | _TENDON_PATH | {"actuator_gear", "actuator_cranklength"},
}

# The entries of a row of eq_data.
_ANCHOR = slice(0, 3)
_DERIVED_ANCHOR = slice(3, 6)  # the same point, in the other body's frame
_RELATIVE_QUAT = slice(6, 10)
_AUTOMATIC_POSE = 11  # marks a weld whose relative pose the compiler chose

_ONLY_SLIDES = 2  # body_simple of a body on aligned slide joints


def derive(shared: SharedModel, leaves: Leaves) -> Leaves:
    """Compute the leaves, and every derived field that they affect."""
    stale = _stale_fields(shared, set(leaves))

    def stale_among(constants: Leaves) -> Leaves:
        return {name: value for name, value in constants.items() if name in stale}

    with jax.default_matmul_precision("highest"):
        leaves = leaves | stale_among(shared.each_world(_constants_without_poses, leaves))
        # eq_data can be among the leaves and still be stale, since only a part of it is derived.
        if stale <= set(leaves) and "eq_data" not in stale:
            return leaves
        m = Model(shared, leaves)
        data = shared.each_world(lambda model: default_pose(model, shared.start), leaves)
        data = refresh_poses(m, data)
        constants = shared.each_world(lambda model, data: _constants_at_qpos0(m, model, data), leaves, data)
        return leaves | stale_among(constants)


def default_pose(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Make data at the model's own qpos0 and mocap poses."""
    mocap = np.flatnonzero(model.body_mocapid >= 0)
    return data.replace(qpos=model.qpos0, mocap_pos=model.body_pos[mocap], mocap_quat=model.body_quat[mocap])


def starting_pose(shared: SharedModel, model: mjx.Model) -> mjx.Data:
    """Make the data that a world starts from. A mocap body that no keyframe places is where this model says."""
    own = default_pose(model, shared.start)
    if shared.keyframe is None:
        return own
    mocap = np.flatnonzero(shared.mj.body_mocapid >= 0)
    moved, turned = (placed[mocap, None] for placed in shared.placed_by_keyframe())
    return shared.start.replace(
        mocap_pos=jnp.where(moved, shared.start.mocap_pos, own.mocap_pos),
        mocap_quat=jnp.where(turned, shared.start.mocap_quat, own.mocap_quat),
    )


def _stale_fields(shared: SharedModel, changed: set[str]) -> set[str]:
    stale = {name for name, sources in DERIVED.items() if sources & changed and shared.arrays[name].size}
    if _joins_bodies(shared.model).any() and changed & (_POSE | {"eq_data"}):
        stale.add("eq_data")
    if not _has_mjx_transmissions(shared.mj):  # C MuJoCo derives it for itself.
        stale.discard("actuator_acc0")
    return stale


def _has_mjx_transmissions(mj: MjModel) -> bool:
    return mj.nu == mj.nout == mj.nactuator and bool(np.isin(mj.actuator_trntype, list(mjx.TrnType)).all())


def _constants_without_poses(model: mjx.Model) -> Leaves:
    in_subtree = ancestry(model.body_parentid).T.astype(np.float32)
    return {
        "body_subtreemass": in_subtree @ model.body_mass,
        "stat.meanmass": model.body_mass[1:].mean(),
        **_bounding_volumes(model),
    }


def _constants_at_qpos0(m: Model, model: mjx.Model, data: mjx.Data) -> Leaves:
    """Compute the constants of one world that need its poses. `m` has the static fields that an mjx.Model lacks."""
    data = mjx.tendon(model, data)
    if _has_mjx_transmissions(m.shared.mj):
        data = mjx.transmission(model, data)
    return {
        "tendon_length0": data.ten_length,
        "eq_data": _equality_data(model, data),
        **_inverse_weights(m, model, data),
        **_camera_and_light_offsets(m, model, data),
    }


def _bounding_volumes(model: mjx.Model) -> Leaves:
    """Return bounding spheres and boxes of primitive geoms."""
    x, y, z = model.geom_size.T
    radius_and_half_sizes = {
        mjtGeom.mjGEOM_SPHERE: (x, (x, x, x)),
        mjtGeom.mjGEOM_CAPSULE: (x + y, (x, x, x + y)),
        mjtGeom.mjGEOM_CYLINDER: (jnp.hypot(x, y), (x, x, y)),
        mjtGeom.mjGEOM_ELLIPSOID: (model.geom_size.max(1), (x, y, z)),
        mjtGeom.mjGEOM_BOX: (jnp.linalg.norm(model.geom_size, axis=1), (x, y, z)),
    }
    centre = [jnp.zeros_like(x)] * 3
    rbound = model.geom_rbound
    aabb = model.geom_aabb
    for kind, (radius, half_sizes) in radius_and_half_sizes.items():
        is_kind = model.geom_type == int(kind)
        rbound = jnp.where(is_kind, radius, rbound)
        aabb = jnp.where(is_kind[:, None], jnp.stack([*centre, *half_sizes], 1), aabb)
    return {"geom_rbound": rbound, "geom_aabb": aabb}


class _Jacobians(NamedTuple):
    """Motion of each body's centre of mass for each dof, as (nbody, nv, 3) in the world's frame."""

    linear: jax.Array
    angular: jax.Array


def _body_jacobians(model: mjx.Model, data: mjx.Data) -> _Jacobians:
    moves = moved_by(model)[:, :, None]
    angular = jnp.where(moves, data.cdof[None, :, :3], 0)
    lever = data.xipos - data.subtree_com[model.body_rootid]
    linear = jnp.where(moves, data.cdof[None, :, 3:], 0) + jnp.cross(angular, lever[:, None])
    return _Jacobians(linear, angular)


def _inertia_matrix(model: mjx.Model, data: mjx.Data, jacobians: _Jacobians) -> jax.Array:
    """Compute (nv, nv), without the tendons' armature."""
    about_principal_axes = jacobians.angular @ data.ximat
    inertia = jnp.einsum("b,bik,bjk->ij", model.body_mass, jacobians.linear, jacobians.linear)
    inertia += jnp.diag(model.dof_armature)
    inertia += jnp.einsum("bk,bik,bjk->ij", model.body_inertia, about_principal_axes, about_principal_axes)
    return inertia


def _inverse_weights(m: Model, model: mjx.Model, data: mjx.Data) -> Leaves:
    """Find how readily each body, dof, tendon and actuator accelerates."""
    jacobians = _body_jacobians(model, data)
    inertia = _inertia_matrix(model, data, jacobians)
    tendon_jacobian = data._impl.ten_J
    tendon_inertia = tendon_jacobian.T @ (model.tendon_armature[:, None] * tendon_jacobian)
    inverse = _invert(inertia + tendon_inertia)
    only_slides = m.body_simple == _ONLY_SLIDES  # MuJoCo gives such a body its plain inverse mass.
    return {
        "body_invweight0": _body_inverse_weights(model, jacobians, inverse, only_slides),
        "dof_invweight0": _dof_inverse_weights(model, inverse, only_slides),
        "dof_M0": jnp.diag(inertia),
        "stat.meaninertia": jnp.diag(inertia).mean(),
        "tendon_invweight0": jnp.einsum("ti,ij,tj->t", tendon_jacobian, inverse, tendon_jacobian),
        "actuator_acc0": jnp.linalg.norm(data._impl.actuator_moment @ inverse, axis=1),
    }


def _body_inverse_weights(
    model: mjx.Model, jacobians: _Jacobians, inverse: jax.Array, only_slides: np.ndarray
) -> jax.Array:
    """Compute (nbody, 2): in translation and in rotation, each a mean over three axes."""
    weights = jnp.stack([jnp.einsum("bik,ij,bjk->b", jacobian, inverse, jacobian) / 3 for jacobian in jacobians], 1)
    plain = jnp.stack([1 / model.body_mass, jnp.zeros_like(model.body_mass)], 1)
    return jnp.where(only_slides[:, None], plain, weights)


def _dof_inverse_weights(model: mjx.Model, inverse: jax.Array, only_slides: np.ndarray) -> jax.Array:
    """Compute (nv,): each triple of dofs in a ball joint or a free joint shares its mean."""
    dofs = np.arange(model.nv)
    joint_type = model.jnt_type[model.dof_jntid]
    place_in_joint = dofs - model.jnt_dofadr[model.dof_jntid]
    first_of_triple = dofs - np.where(np.isin(joint_type, (FREE, BALL)), place_in_joint % 3, 0)
    same_triple = (first_of_triple[:, None] == first_of_triple).astype(np.float32)
    weights = same_triple @ jnp.diag(inverse) / same_triple.sum(1)
    is_plain = only_slides[model.dof_bodyid] & (joint_type == SLIDE)
    return jnp.where(is_plain, 1 / model.body_mass[model.dof_bodyid], weights)


def _invert(matrix: jax.Array) -> jax.Array:
    """Invert a positive definite matrix by Gauss-Jordan. LAPACK would import SciPy and run one world at a time."""
    size = len(matrix)
    if size == 0:
        return matrix

    def eliminate(pivot: jax.Array, table: jax.Array) -> jax.Array:
        row = (table[pivot] / table[pivot, pivot])[None]
        is_pivot_row = jnp.arange(size)[:, None] == pivot
        return jnp.where(is_pivot_row, row, table - table[:, pivot, None] * row)

    augmented = jnp.hstack([matrix, jnp.eye(size)])
    return jax.lax.fori_loop(0, size, eliminate, augmented)[:, size:]


def _camera_and_light_offsets(m: Model, model: mjx.Model, data: mjx.Data) -> Leaves:
    """Find where cameras and lights sit relative to what they track."""
    constants = {}
    for kind in ("cam", "light"):
        body = getattr(m, f"{kind}_bodyid")
        target = getattr(m, f"{kind}_targetbodyid")
        tracked = np.where(target >= 0, target, body)
        offset = jnp.einsum("nij,nj->ni", data.xmat[body], getattr(model, f"{kind}_pos"))
        constants[f"{kind}_pos0"] = offset
        constants[f"{kind}_poscom0"] = data.xpos[body] + offset - data.subtree_com[tracked]
    constants["light_dir0"] = jnp.einsum("nij,nj->ni", data.xmat[m.light_bodyid], model.light_dir)
    if model.cam_mode.any():  # cam_mat0 is the orientation that a camera would have in the mode "fixed".
        data = mjx.camlight(model.replace(cam_mode=np.zeros_like(model.cam_mode)), data)
    constants["cam_mat0"] = data.cam_xmat
    return constants


def _equality_data(model: mjx.Model, data: mjx.Data) -> jax.Array:
    """Compute eq_data such that connects, and welds without a stated relative pose, hold at qpos0."""
    eq_data = model.eq_data
    for i in np.flatnonzero(_joins_bodies(model)):
        first = model.eq_obj1id[i]
        second = model.eq_obj2id[i]
        is_weld = model.eq_type[i] == mjx.EqType.WELD
        # The MJCF gives a weld's anchor in the frame of its second body, and a connect's in that of its first.
        given, other = (second, first) if is_weld else (first, second)
        anchor = data.xpos[given] + data.xmat[given] @ eq_data[i, _ANCHOR]
        row = eq_data[i].at[_DERIVED_ANCHOR].set((anchor - data.xpos[other]) @ data.xmat[other])
        if is_weld:
            relative_quat = quat_mul(conjugate(data.xquat[first, :, None]), data.xquat[second, :, None])[:, 0]
            row = jnp.where(row[_AUTOMATIC_POSE] != 0, row.at[_RELATIVE_QUAT].set(relative_quat), eq_data[i])
        eq_data = eq_data.at[i].set(row)
    return eq_data


def _joins_bodies(model: mjx.Model) -> np.ndarray:
    """Find which equalities are connects or welds between bodies, as against sites."""
    is_connect_or_weld = np.isin(model.eq_type, (mjx.EqType.CONNECT, mjx.EqType.WELD))
    return is_connect_or_weld & (model.eq_objtype == int(mjtObj.mjOBJ_BODY))
