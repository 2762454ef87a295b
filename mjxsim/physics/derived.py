"""The constants that MuJoCo's compiler derives from other model fields, recomputed for randomised worlds."""

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjtGeom, mjtObj, mjx

from mjxsim.physics.algebra import conjugate, quat_mul
from mjxsim.physics.batched.dynamics.kinematics import BALL, FREE, SLIDE, refresh_poses
from mjxsim.physics.model import Leaves, Model, SharedModel, ancestry, moved_by

_SHAPE = {"qpos0", "body_pos", "body_quat", "jnt_pos", "jnt_axis"}
_COM = _SHAPE | {"body_mass", "body_ipos"}
_INERTIA = _COM | {"body_inertia", "body_iquat", "dof_armature", "tendon_armature"}
_ROUTE = _SHAPE | {"site_pos", "site_quat", "geom_pos", "geom_quat", "geom_size", "wrap_prm"}
_AUTOMATIC_POSE = 11  # The entry of eq_data that marks a weld whose relative pose the compiler chose.

# Each derived field, and the fields that it can depend on.
DERIVED = {
    "geom_rbound": {"geom_size"},
    "geom_aabb": {"geom_size"},
    "body_subtreemass": {"body_mass"},
    "stat.meanmass": {"body_mass"},
    **dict.fromkeys(("body_invweight0", "dof_invweight0", "dof_M0", "stat.meaninertia"), _INERTIA),
    "cam_pos0": _SHAPE | {"cam_pos"},
    "cam_poscom0": _COM | {"cam_pos"},
    "cam_mat0": _SHAPE | {"cam_quat"},
    "light_pos0": _SHAPE | {"light_pos"},
    "light_poscom0": _COM | {"light_pos"},
    "light_dir0": _SHAPE | {"light_dir"},
    "tendon_length0": _ROUTE,
    "tendon_invweight0": _INERTIA | _ROUTE,
    "actuator_acc0": _INERTIA | _ROUTE | {"actuator_gear", "actuator_cranklength"},
}


def _bounds(model: mjx.Model) -> Leaves:
    """Bounding spheres and boxes of primitive geoms."""
    x, y, z = model.geom_size.T
    shapes = {
        mjtGeom.mjGEOM_SPHERE: (x, (x, x, x)),
        mjtGeom.mjGEOM_CAPSULE: (x + y, (x, x, x + y)),
        mjtGeom.mjGEOM_CYLINDER: (jnp.hypot(x, y), (x, x, y)),
        mjtGeom.mjGEOM_ELLIPSOID: (model.geom_size.max(1), (x, y, z)),
        mjtGeom.mjGEOM_BOX: (jnp.linalg.norm(model.geom_size, axis=1), (x, y, z)),
    }
    radius, box = model.geom_rbound, model.geom_aabb
    for kind, (reach, half) in shapes.items():
        match = model.geom_type == int(kind)
        radius = jnp.where(match, reach, radius)
        box = jnp.where(match[:, None], jnp.stack([0 * x] * 3 + list(half), 1), box)
    return {"geom_rbound": radius, "geom_aabb": box}


def _without_poses(model: mjx.Model) -> Leaves:
    below = ancestry(model.body_parentid).T.astype(np.float32)
    return {"body_subtreemass": below @ model.body_mass, "stat.meanmass": model.body_mass[1:].mean(), **_bounds(model)}


def _inverse(matrix: jax.Array) -> jax.Array:
    """Gauss-Jordan for a positive definite matrix. LAPACK would import SciPy and run one world at a time."""
    size = len(matrix)

    def eliminate(k: jax.Array, table: jax.Array) -> jax.Array:
        row = (table[k] / table[k, k])[None]
        return jnp.where(jnp.arange(size)[:, None] == k, row, table - table[:, k, None] * row)

    return jax.lax.fori_loop(0, size, eliminate, jnp.hstack([matrix, jnp.eye(size)]))[:, size:] if size else matrix


def _weights(mj: Model, model: mjx.Model, data: mjx.Data) -> Leaves:
    """How readily each body, dof, tendon and actuator accelerates."""
    spin = moved_by(model)[:, :, None] * data.cdof[None, :, :3]
    lever = data.xipos - data.subtree_com[model.body_rootid]
    shift = moved_by(model)[:, :, None] * data.cdof[None, :, 3:] + jnp.cross(spin, lever[:, None])
    local, tendons = spin @ data.ximat, data._impl.ten_J
    mass = jnp.einsum("b,bik,bjk->ij", model.body_mass, shift, shift) + jnp.diag(model.dof_armature)
    mass += jnp.einsum("bk,bik,bjk->ij", model.body_inertia, local, local)
    inverse = _inverse(mass + tendons.T @ (model.tendon_armature[:, None] * tendons))

    body = jnp.stack([jnp.einsum("bik,ij,bjk->b", jac, inverse, jac) / 3 for jac in (shift, spin)], 1)
    slider = mj.body_simple == 2  # MuJoCo gives a body on aligned slide joints its plain inverse mass.
    body = jnp.where(slider[:, None], jnp.stack([1 / model.body_mass, 0 * model.body_mass], 1), body)
    kind, nth = model.jnt_type[model.dof_jntid], np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    triple = np.arange(model.nv) - np.where(np.isin(kind, (FREE, BALL)), nth % 3, 0)
    together = (triple[:, None] == triple).astype(np.float32)
    dof = together @ jnp.diag(inverse) / together.sum(1)
    dof = jnp.where(slider[model.dof_bodyid] & (kind == SLIDE), 1 / model.body_mass[model.dof_bodyid], dof)
    return {
        "body_invweight0": body,
        "dof_invweight0": dof,
        "dof_M0": jnp.diag(mass),
        "stat.meaninertia": jnp.diag(mass).mean(),
        "tendon_invweight0": jnp.einsum("ti,ij,tj->t", tendons, inverse, tendons),
        "actuator_acc0": jnp.linalg.norm(data._impl.actuator_moment @ inverse, axis=1),
    }


def _mounts(mj: Model, model: mjx.Model, data: mjx.Data) -> Leaves:
    """Where cameras and lights sit relative to what they track."""
    found = {}
    for kind in ("cam", "light"):
        body, target = getattr(mj, f"{kind}_bodyid"), getattr(mj, f"{kind}_targetbodyid")
        offset = jnp.einsum("nij,nj->ni", data.xmat[body], getattr(model, f"{kind}_pos"))
        found[f"{kind}_pos0"] = offset
        found[f"{kind}_poscom0"] = data.xpos[body] + offset - data.subtree_com[np.where(target >= 0, target, body)]
    direction = jnp.einsum("nij,nj->ni", data.xmat[mj.light_bodyid], model.light_dir)
    fixed = mjx.camlight(model.replace(cam_mode=0 * model.cam_mode), data) if model.cam_mode.any() else data
    return {**found, "cam_mat0": fixed.cam_xmat, "light_dir0": direction}


def _anchors(model: mjx.Model, data: mjx.Data) -> jax.Array:
    """eq_data, such that connects, and welds without a stated relative pose, hold at qpos0."""
    table = model.eq_data
    for i in np.flatnonzero(_ties_bodies(model)):
        first, second = model.eq_obj1id[i], model.eq_obj2id[i]
        weld = model.eq_type[i] == mjx.EqType.WELD
        own, other = (second, first) if weld else (first, second)
        point = data.xpos[own] + data.xmat[own] @ table[i, :3]
        row = table[i].at[3:6].set((point - data.xpos[other]) @ data.xmat[other])
        if weld:
            turn = quat_mul(conjugate(data.xquat[first, :, None]), data.xquat[second, :, None])[:, 0]
            row = jnp.where(row[_AUTOMATIC_POSE] != 0, row.at[6:10].set(turn), table[i])
        table = table.at[i].set(row)
    return table


def _ties_bodies(model: mjx.Model) -> np.ndarray:
    ties = np.isin(model.eq_type, (mjx.EqType.CONNECT, mjx.EqType.WELD))
    return ties & (model.eq_objtype == int(mjtObj.mjOBJ_BODY))


def default_pose(model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Data at the model's own qpos0 and mocap poses."""
    mocap = np.flatnonzero(model.body_mocapid >= 0)
    return data.replace(qpos=model.qpos0, mocap_pos=model.body_pos[mocap], mocap_quat=model.body_quat[mocap])


def derive(shared: SharedModel, leaves: Leaves) -> Leaves:
    """The leaves, and every derived field that they affect."""
    stale = {name for name, sources in DERIVED.items() if sources & set(leaves) and shared.arrays[name].size}
    if _ties_bodies(shared.model).any() and (_SHAPE | {"eq_data"}) & set(leaves):
        stale.add("eq_data")

    def update(found: Leaves) -> Leaves:
        return leaves | {name: value for name, value in found.items() if name in stale}

    def with_poses(model: mjx.Model, data: mjx.Data) -> Leaves:
        data = mjx.transmission(model, mjx.tendon(model, data))
        lengths = {"tendon_length0": data.ten_length, "eq_data": _anchors(model, data)}
        return {**_weights(m, model, data), **_mounts(m, model, data), **lengths}

    with jax.default_matmul_precision("highest"):
        leaves = update(shared.each_world(_without_poses, leaves))
        if stale <= set(leaves) - {"eq_data"}:
            return leaves
        m = Model(shared, leaves)
        data = refresh_poses(m, shared.each_world(lambda model: default_pose(model, shared.start), leaves))
        return update(shared.each_world(with_poses, leaves, data))
