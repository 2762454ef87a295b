"""Engine of physics="mjx-stock": `vmap(mjx.step)` as it is, with nothing mended. It is the baseline."""

import dataclasses
import functools
import warnings

import jax
import mujoco
from mujoco import mjx

from mjxsim.physics import substeps
from mjxsim.physics.algebra import Array
from mjxsim.physics.engines.protocol import Advance, LoadedModel
from mjxsim.physics.model import ignored_fields, unproven_features
from mjxsim.physics.model.elements import Refused
from mjxsim.physics.model.ignored_fields import IgnoredChanges
from mjxsim.physics.model.shared import SharedModel
from mjxsim.physics.model.unproven_fields import Support
from mjxsim.physics.state import State
from mjxsim.physics.substeps import Motion

RUNS_IN_JAX = True


def load(mj: mujoco.MjModel) -> LoadedModel:
    """See `Engine.load`. What MJX takes but gets wrong runs, with a warning."""
    device = jax.local_devices()[0]
    try:
        loaded = LoadedModel(mjx.put_model(mj, device, "jax"), mjx.make_data(mj, device, "jax"), collision_fields={})
    except NotImplementedError as error:
        problem = str(error).rstrip(".")
        raise Refused(f'physics="mjx-stock" cannot simulate this scene ({problem}); use physics="auto"') from None
    wrong = unproven_features.phrases(mj, Support.NONE)
    if wrong:
        warnings.warn(f'physics="mjx-stock" differs from C MuJoCo in {"; ".join(wrong)}', stacklevel=1)
    return loaded


def ignored_changes(shared: SharedModel) -> IgnoredChanges:
    """See `Engine.ignored_changes`."""
    return ignored_fields.by_mjx(shared, on_mjx_stages=True)


def make_advance(shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
    """See `Engine.make_advance`."""
    return functools.partial(_advance, shared)


def _advance(shared: SharedModel, count: int, state: State) -> State:
    def substep(motion: Motion, diverged: Array, scratch: None) -> tuple[Motion, None, mjx.Data]:
        stepped = shared.each_world(mjx.step, state._leaves, motion.into(state.data))
        # Its poses, forces and sensors are still those of the motion that it was given.
        return Motion.of(stepped, state._remainder), None, motion.into(stepped)

    after, data = substeps.run(shared, substep, count, state)
    if shared.model.opt.integrator == mjx.IntegratorType.RK4:  # which leaves those of its last stage instead
        data = shared.each_world(mjx.forward, state._leaves, after.data)
    return dataclasses.replace(after, data=data)
