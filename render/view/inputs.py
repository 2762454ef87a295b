"""The fields of a model and its data that a picture depends on."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from render.support.errors import UserError

# These may differ between worlds. MJX has no other field that the renderer reads; the rest are taken at load.
_MODEL = (
    *("geom_size", "geom_rgba", "geom_matid", "mat_rgba", "mat_texid", "mat_emission", "mat_specular", "mat_shininess"),
    *("cam_fovy", "cam_sensorsize", "cam_intrinsic"),
    *("light_type", "light_active", "light_castshadow", "light_pos", "light_dir", "light_pos0", "light_poscom0"),
    *("light_dir0", "light_cutoff", "light_exponent", "light_attenuation"),
    *("light_ambient", "light_diffuse", "light_specular"),
)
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
_COUNTED = {"geom_size": "geom", "geom_xpos": "geom", "site_xpos": "site", "cam_xpos": "camera", "light_pos": "light"}

Inputs = dict[str, Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Look:
    """How one world shows its splats, by site name. Sites that are left out are shown as they are."""

    visible: dict[str, Any] = dataclasses.field(default_factory=dict)  # a bool
    color: dict[str, Any] = dataclasses.field(default_factory=dict)  # (3, 4): rgb -> color[:, :3] @ rgb + color[:, 3]


def gather(model: Any, data: Any, counts: dict[str, int]) -> Inputs:
    """The arrays of one world, from MJX or plain MuJoCo structs. `counts` are the sizes of the renderer's model."""
    try:
        inputs = {name: getattr(model, name) for name in _MODEL} | {name: getattr(data, name) for name in DATA_FIELDS}
    except AttributeError:
        given = f"{type(model).__name__} and {type(data).__name__}"
        raise UserError(f"a renderer takes a MuJoCo or MJX model and its data, not {given}") from None
    for name, kind in _COUNTED.items():
        if (shape := np.shape(inputs[name])) != (counts[kind], 3):
            remedy = "use jax.vmap for a batch" if len(shape) > 2 else "pass the model that it was built for"
            raise UserError(f"{name} has shape {shape} and the renderer expects {(counts[kind], 3)}; {remedy}")
    # MuJoCo's arrays are views that its next step overwrites, while JAX may read its arguments later.
    return {name: _snapshot(value) if isinstance(value, np.ndarray) else value for name, value in inputs.items()}


def _snapshot(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32 if array.dtype.kind == "f" else array.dtype)


def in_float32(inputs: Inputs) -> Inputs:
    """With matrices as (N, 3, 3), whichever library they came from."""
    cast = {k: v.astype(jnp.float32) if jnp.issubdtype(v.dtype, jnp.floating) else v for k, v in inputs.items()}
    return {name: value.reshape(-1, 3, 3) if name.endswith("xmat") else value for name, value in cast.items()}
