"""Sites: the pose of each set of splats, and how the Look shows it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from render.common.errors import UserError
from render.view.inputs import Inputs, Look
from render.view.types import Sites

WORLD_ID = -1  # of "world", which is not one of the model's sites and has the identity pose


class Site(NamedTuple):
    """Site that carries splats."""

    name: str
    id: int


def place_sites(sites: Sequence[Site], inputs: Inputs, look: Look) -> Sites:
    """Compute the pose, visibility and colour matrix of each site."""
    names = [site.name for site in sites]
    unknown = sorted({*look.visible, *look.color} - set(names))
    if unknown:
        raise UserError(f"Look names the site {unknown[0]!r}, which has no splats; those with splats are {names}")

    # WORLD_ID picks the row that is added last.
    ids = jnp.array([site.id for site in sites], int)
    return Sites(
        rotation=jnp.concatenate([inputs["site_xmat"], jnp.eye(3)[None]])[ids],
        position=jnp.concatenate([inputs["site_xpos"], jnp.zeros((1, 3))])[ids],
        visible=_stack_by_site("visible", look.visible, names, default=jnp.ones(())),
        color=_stack_by_site("color", look.color, names, default=jnp.eye(3, 4)),
    )


def _stack_by_site(field: str, values: Mapping[str, ArrayLike], names: list[str], default: jax.Array) -> jax.Array:
    """Return one of a Look's fields, with a row for each site."""
    if not names:
        return jnp.zeros((0, *default.shape))
    rows = [jnp.asarray(values.get(name, default), jnp.float32) for name in names]
    for name, row in zip(names, rows, strict=True):
        if row.shape != default.shape:
            raise UserError(f"Look.{field}[{name!r}] has shape {row.shape} in one world, expected {default.shape}")
    return jnp.stack(rows)
