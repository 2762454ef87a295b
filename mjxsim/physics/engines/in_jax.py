"""The engine of physics="mjx": our own stages where they cover the model, and else MJX's."""

import copy
import functools
import warnings

import jax
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics import ignored, substitutes
from mjxsim.physics.batched import step
from mjxsim.physics.engines import stock
from mjxsim.physics.engines.protocol import Advance, LoadedModel
from mjxsim.physics.features import element, unsupported_by_mjx
from mjxsim.physics.ignored import IgnoredChanges, IgnoredRows
from mjxsim.physics.model import SharedModel
from render.support.errors import UserError

_UNREAD_FIELDS = (
    "jnt_stiffnesspoly",
    "dof_dampingpoly",
    "tendon_stiffnesspoly",
    "tendon_dampingpoly",
    "geom_gap",
    "pair_gap",
    "geom_fluid",
)
_GEOMS_IN_WARNING = 5


def load(mj: mujoco.MjModel) -> LoadedModel:
    """See `Engine.load`."""
    substituted = substitutes.substituted_geoms(mj)
    with_boxes = substitutes.as_boxes(mj, substituted)
    problem = next(unsupported_by_mjx(with_boxes), None)
    if problem:
        raise _cannot_simulate(problem)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mesh .* has a coplanar face")  # Only MJX's own stages read faces.
            model = _put_model(mj, with_boxes)
            blank = mjx.make_data(with_boxes, jax.local_devices()[0], "jax")
            collision_fields = substitutes.collision_fields(mj, model, substituted)
    except NotImplementedError as error:
        raise _cannot_simulate(f"this scene ({str(error).rstrip('.')})") from None
    if len(substituted):
        _warn_of_substitutes(mj, substituted)
    return LoadedModel(model, blank, collision_fields)


def ignored_changes(shared: SharedModel) -> IgnoredChanges:
    """See `Engine.ignored_changes`."""
    mj = shared.mj
    on_stock_stages = bool(step.uncovered(mj))
    rows = ignored.in_every_engine(mj) | ignored.absent_gravity_compensation(mj)
    for name in ("dof_frictionloss", "tendon_frictionloss"):
        rows[name] = IgnoredRows(getattr(mj, name) == 0, ignored.ZERO_IN_MJCF)
    if on_stock_stages and mjx.is_sparse(mj):
        rows |= ignored.of_simple_bodies(mj)
    if on_stock_stages or mj.nhfield:
        # MJX's collision functions see a substituted geom as a mesh of a fixed size.
        fixed_size = mj.geom_dataid >= 0
        fixed_size[substitutes.substituted_geoms(mj)] = True
        rows["geom_size"] = IgnoredRows(fixed_size, "a mesh or a height field sets the size that collides")
    return IgnoredChanges(_UNREAD_FIELDS + ignored.absent_fluid(shared), rows)


def make_advance(shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
    """See `Engine.make_advance`."""
    advance = stock.advance if step.uncovered(shared.mj) else step.advance
    return functools.partial(advance, shared)


def _put_model(mj: mujoco.MjModel, with_boxes: mujoco.MjModel) -> mjx.Model:
    """MJX refuses margins on meshes, which our own stages take. So they are hidden from it, and then put back."""
    without_margins = copy.copy(with_boxes)
    without_margins.geom_margin = 0
    without_margins.pair_margin = 0
    return mjx.put_model(without_margins, jax.local_devices()[0], "jax").replace(
        geom_type=mj.geom_type.copy(),
        geom_margin=jax.device_put(mj.geom_margin.astype(np.float32)),
        pair_margin=jax.device_put(mj.pair_margin.astype(np.float32)),
    )


def _cannot_simulate(problem: str) -> UserError:
    return UserError(f'physics="mjx" cannot simulate {problem}: remove that, or use physics="mujoco"')


def _warn_of_substitutes(mj: mujoco.MjModel, geoms: np.ndarray) -> None:
    listed = ", ".join(element(mj, "geom", geom) for geom in geoms[:_GEOMS_IN_WARNING])
    if len(geoms) > _GEOMS_IN_WARNING:
        listed += f" and {len(geoms) - _GEOMS_IN_WARNING} more"
    message = f"MJX lacks some collisions of cylinders and ellipsoids, so a convex mesh stands in for {listed}"
    warnings.warn(f'{message}; a box, a capsule or physics="mujoco" needs none', stacklevel=1)
