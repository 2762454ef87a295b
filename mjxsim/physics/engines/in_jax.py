"""Engine of physics="mjx": our own stages where they cover the model, and else MJX's."""

import copy
import functools
import warnings

import jax
import mujoco
import numpy as np
from mujoco import mjx

from mjxsim.physics.batched import step
from mjxsim.physics.engines import mjx_stages
from mjxsim.physics.engines.protocol import Advance, LoadedModel
from mjxsim.physics.model import convex_meshes, ignored_fields, unproven_features
from mjxsim.physics.model.elements import Refused, element
from mjxsim.physics.model.ignored_fields import IgnoredChanges
from mjxsim.physics.model.shared import SharedModel
from mjxsim.physics.model.unproven_fields import Support

RUNS_IN_JAX = True
_GEOMS_IN_WARNING = 5


def load(mj: mujoco.MjModel) -> LoadedModel:
    """See `Engine.load`."""
    problems = unproven_features.phrases(mj, Support.NONE)
    if problems:
        raise _cannot_simulate(problems[0])
    substituted = convex_meshes.substituted_geoms(mj)
    with_boxes = convex_meshes.as_boxes(mj, substituted)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mesh .* has a coplanar face")  # Only MJX's own stages read faces.
            model = _put_model(mj, with_boxes)
            blank = mjx.make_data(with_boxes, jax.local_devices()[0], "jax")
            collision_fields = convex_meshes.collision_fields(mj, model, substituted)
    except NotImplementedError as error:
        raise _cannot_simulate(f"this scene ({str(error).rstrip('.')})") from None
    if len(substituted):
        _warn_of_substitutes(mj, substituted)
    return LoadedModel(model, blank, collision_fields)


def ignored_changes(shared: SharedModel) -> IgnoredChanges:
    """See `Engine.ignored_changes`."""
    return ignored_fields.by_mjx(shared, _on_mjx_stages(shared.mj))


def make_advance(shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
    """See `Engine.make_advance`."""
    advance = mjx_stages.advance if _on_mjx_stages(shared.mj) else step.advance
    return functools.partial(advance, shared)


def _on_mjx_stages(mj: mujoco.MjModel) -> bool:
    return bool(unproven_features.phrases(mj, Support.ON_MJX_STAGES))


def _put_model(mj: mujoco.MjModel, with_boxes: mujoco.MjModel) -> mjx.Model:
    """Hide the margins from MJX, which refuses them on meshes, and then put them back for our own stages."""
    without_margins = copy.copy(with_boxes)
    without_margins.geom_margin = 0
    without_margins.pair_margin = 0
    return mjx.put_model(without_margins, jax.local_devices()[0], "jax").replace(
        geom_type=mj.geom_type.copy(),
        geom_margin=jax.device_put(mj.geom_margin.astype(np.float32)),
        pair_margin=jax.device_put(mj.pair_margin.astype(np.float32)),
    )


def _cannot_simulate(problem: str) -> Refused:
    return Refused(f'physics="mjx" cannot simulate {problem}: remove that, or use physics="mujoco"')


def _warn_of_substitutes(mj: mujoco.MjModel, geoms: np.ndarray) -> None:
    listed = ", ".join(element(mj, "geom", geom) for geom in geoms[:_GEOMS_IN_WARNING])
    if len(geoms) > _GEOMS_IN_WARNING:
        listed += f" and {len(geoms) - _GEOMS_IN_WARNING} more"
    message = f"MJX lacks some collisions of cylinders and ellipsoids, so a convex mesh stands in for {listed}"
    warnings.warn(f'{message}; a box, a capsule or physics="mujoco" needs none', stacklevel=1)
