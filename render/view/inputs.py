"""Renderer's inputs: the fields of a model and its data that a picture depends on, and the Look."""

import dataclasses
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from render.common.errors import UserError
from render.maths.arrays import Array

# These may differ between worlds.
_MODEL_FIELDS = (
    "geom_size",
    "geom_rgba",
    "geom_matid",
    "mat_rgba",
    "mat_texid",
    "mat_emission",
    "mat_specular",
    "mat_shininess",
    "cam_fovy",
    "cam_sensorsize",
    "cam_intrinsic",
    "light_type",
    "light_active",
    "light_castshadow",
    "light_pos",
    "light_dir",
    "light_pos0",
    "light_poscom0",
    "light_dir0",
    "light_cutoff",
    "light_exponent",
    "light_attenuation",
    "light_ambient",
    "light_diffuse",
    "light_specular",
)
# So may these, in a model that has them; MJX's has only site_size. Otherwise they are as they were at load.
OPTIONAL_FIELDS = ("mat_texrepeat", "mat_texuniform", "site_size", "site_rgba", "site_matid", "tendon_rgba")
DATA_FIELDS = (
    "xpos",
    "xmat",
    "subtree_com",
    "geom_xpos",
    "geom_xmat",
    "site_xpos",
    "site_xmat",
    "cam_xpos",
    "cam_xmat",
)
# Fields with three numbers for each element of a kind. Their shapes show a batch, or another model.
_ELEMENT_KINDS = {
    "geom_size": "geom",
    "geom_xpos": "geom",
    "site_xpos": "site",
    "cam_xpos": "camera",
    "light_pos": "light",
}

Inputs = dict[str, jax.Array]  # those fields of one world, by name


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Look:
    """Visibility and colour of one world's splats, by site name. Sites that are left out are shown as they are.

    It is a pytree, so its values may be traced or mapped over worlds, and changing them does not recompile.

    Attributes:
        visible: For each named site, a () bool: whether its splats are drawn.
        color: For each named site, a (3, 4) affine map of colours from 0 to 1:
            `rgb -> color[:, :3] @ rgb + color[:, 3]`.
    """

    visible: Mapping[str, ArrayLike] = dataclasses.field(default_factory=dict)
    color: Mapping[str, ArrayLike] = dataclasses.field(default_factory=dict)


def gather(model: object, data: object, counts: Mapping[str, int]) -> dict[str, Array]:
    """Gather the arrays of one world.

    Args:
        model: An MJX or plain MuJoCo model, or anything with the same fields.
        data: Its data, likewise.
        counts: The numbers of each "geom", "site", "camera" and "light" in the renderer's own model.
    """
    try:
        fields = {name: getattr(model, name) for name in _MODEL_FIELDS}
        fields |= {name: getattr(data, name) for name in DATA_FIELDS}
    except AttributeError:
        given = f"{type(model).__name__} and {type(data).__name__}"
        raise UserError(f"a renderer takes a MuJoCo or MJX model and its data, not {given}") from None
    fields |= {name: getattr(model, name) for name in OPTIONAL_FIELDS if hasattr(model, name)}
    for name, kind in _ELEMENT_KINDS.items():
        shape = np.shape(fields[name])
        expected = (counts[kind], 3)
        if shape != expected:
            remedy = "use jax.vmap for a batch" if len(shape) > 2 else "pass the model that it was built for"
            raise UserError(f"{name} has shape {shape} and the renderer expects {expected}; {remedy}")
    return {name: _snapshot(value) for name, value in fields.items()}


def defaults(model: object) -> dict[str, Array]:
    """Compute the OPTIONAL_FIELDS of a plain MuJoCo model."""
    return {name: _snapshot(getattr(model, name)) for name in OPTIONAL_FIELDS}


def _snapshot(array: Array) -> Array:
    """Copy. MuJoCo's arrays are views that its next step overwrites, while JAX may read its arguments later."""
    if isinstance(array, np.ndarray):
        return array.astype(np.float32 if array.dtype.kind == "f" else array.dtype)
    return array


def in_float32(fields: Mapping[str, Array]) -> Inputs:
    """Compute the fields with real numbers as float32 and matrices as (N, 3, 3), whichever library they came from."""
    inputs = {}
    for name, value in fields.items():
        is_real = jnp.issubdtype(value.dtype, jnp.floating)
        array = jnp.asarray(value, jnp.float32 if is_real else None)
        inputs[name] = array.reshape(-1, 3, 3) if name.endswith("xmat") else array
    return inputs
