"""Markers in one world: the poses, sizes and colours of sites and tendons, as those of further geoms."""

import jax
import jax.numpy as jnp

from render.maths.rotations import dot, normalize
from render.scene.markers import Markers
from render.view.inputs import Inputs


def with_markers(markers: Markers, inputs: Inputs) -> Inputs:
    """Compute the inputs with a row in each of the geoms' fields for each marker."""
    if len(markers.sites) + len(markers.tendons) == 0:
        return inputs
    start, end = inputs["site_xpos"][markers.ends.T]
    along = end - start
    half_length = jnp.sqrt(jnp.maximum(dot(along, along), 1e-18)) / 2
    legs = {
        "xpos": (start + end) / 2,
        "xmat": _frames_along(along),
        "size": jnp.stack([markers.radii, half_length, jnp.zeros_like(half_length)], 1),
        "rgba": inputs["tendon_rgba"][markers.tendons],
        "matid": markers.materials,
    }
    extended = {
        f"geom_{name}": jnp.concatenate([inputs[f"geom_{name}"], inputs[f"site_{name}"][markers.sites], of_legs])
        for name, of_legs in legs.items()
    }
    return inputs | extended


def _frames_along(directions: jax.Array) -> jax.Array:
    """Compute (N, 3, 3) rotations whose z axes lie along (N, 3) `directions`."""
    z = normalize(directions)
    x = normalize(jnp.cross(jnp.eye(3)[jnp.abs(z).argmin(1)], z))
    return jnp.stack([x, jnp.cross(z, x), z], -1)
