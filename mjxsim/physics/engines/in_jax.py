"""physics="mjx": our own stages where they cover the model, and else MJX's."""

import copy
import warnings
from collections.abc import Callable
from typing import Any

import jax
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import substitutes
from mjxsim.physics.batched import step
from mjxsim.physics.engines import stock
from mjxsim.physics.features import beyond_mjx, element
from mjxsim.physics.model import SharedModel
from mjxsim.physics.state import State
from render.support.errors import UserError

_LISTED = 5  # geoms that a warning names


def put(mj: mujoco.MjModel) -> tuple[mjx.Model, mjx.Data, dict[str, Any]]:
    """MJX's model, blank data and the fields that substitute meshes, or a ValueError that names what MJX lacks."""
    geoms, here = substitutes.substituted(mj), jax.local_devices()[0]
    accepted = substitutes.as_boxes(mj, geoms)
    try:
        if problem := next(beyond_mjx(accepted), None):
            raise NotImplementedError(problem)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mesh .* has a coplanar face")  # Only MJX's own stages read faces.
            # MJX refuses margins on meshes, which our own stages take.
            bare = copy.copy(accepted)
            bare.geom_margin, bare.pair_margin = 0, 0
            margins = {name: getattr(mj, name).astype(np.float32) for name in ("geom_margin", "pair_margin")}
            model = mjx.put_model(bare, here, "jax").replace(geom_type=mj.geom_type.copy(), **jax.device_put(margins))
            found = model, mjx.make_data(accepted, here, "jax"), substitutes.mesh_fields(mj, model, geoms)
    except NotImplementedError as error:
        problem = problem or f"this scene ({str(error).rstrip('.')})"
        raise UserError(f'physics="mjx" cannot simulate {problem}: remove that, or use physics="mujoco"') from None
    if len(geoms):
        listed = ", ".join(element(mj, "geom", geom) for geom in geoms[:_LISTED])
        listed += f" and {len(geoms) - _LISTED} more" if len(geoms) > _LISTED else ""
        message = f"MJX lacks some collisions of cylinders and ellipsoids, so a convex mesh stands in for {listed}"
        warnings.warn(f'{message}; a box, a capsule or physics="mujoco" needs none', stacklevel=1)
    return found


def stepper(shared: SharedModel) -> Callable[[SharedModel, int, State], State]:
    return stock.advance if step.uncovered(shared.mj) else step.advance
