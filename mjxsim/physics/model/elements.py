"""Naming the elements of a model in messages, and the error for one that an engine cannot take."""

import mujoco
import numpy as np

from render.common.errors import UserError

_ELEMENT_OF_PREFIX = {"jnt": "joint", "eq": "equality", "cam": "camera"}


class Refused(UserError):
    """One engine cannot do what is asked, though another may. Under physics="auto" the next one is tried."""


def element(mj: mujoco.MjModel, field: str, index: int) -> str:
    """Find how a message names row `index` of a model field: "joint 'elbow'", or "geom 3 of body 'hand'"."""
    prefix = field.split("_")[0]
    if prefix == "dof":
        return element(mj, "jnt", mj.dof_jntid[index])
    if prefix == "qpos0":
        return element(mj, "jnt", int(np.searchsorted(mj.jnt_qposadr, index, "right")) - 1)
    if prefix == "wrap":
        return element(mj, "tendon", int(np.searchsorted(mj.tendon_adr, index, "right")) - 1)
    kind = _ELEMENT_OF_PREFIX.get(prefix, prefix)
    object_type = getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}", mujoco.mjtObj.mjOBJ_UNKNOWN)
    name = mujoco.mj_id2name(mj, object_type, index)
    if name:
        return f"{kind} {name!r}"
    if prefix in ("geom", "jnt"):
        body = getattr(mj, f"{prefix}_bodyid")[index]
        return f"{kind} {index} of {element(mj, 'body', body)}"
    return f"{kind} {index}"
