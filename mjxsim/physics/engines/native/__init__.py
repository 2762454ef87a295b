"""Engine of physics="mujoco": C MuJoCo in float64, on the host's cores.

fields.py    what a step reads and writes, whichever way it is taken
library.py   the usual way: XLA calls the C++ in src/, with no Python between
callback.py  its slower twin, for a GPU's programs and for an install without a compiler
"""

import warnings
from collections.abc import Callable

import jax
import mujoco
from mujoco import batch

from mjxsim.physics.engines import containers
from mjxsim.physics.engines.native import callback, fields, library
from mjxsim.physics.engines.native.fields import Request, Result
from mjxsim.physics.engines.protocol import Advance, LoadedModel
from mjxsim.physics.model import ignored_fields
from mjxsim.physics.model.ignored_fields import IgnoredChanges
from mjxsim.physics.model.shared import SharedModel
from mjxsim.physics.state import State
from render.common.errors import UserError

RUNS_IN_JAX = False
_CALLBACKS = (
    *("mjcb_passive", "mjcb_control", "mjcb_contactfilter", "mjcb_sensor"),
    *("mjcb_act_dyn", "mjcb_act_gain", "mjcb_act_bias"),
)


def load(mj: mujoco.MjModel) -> LoadedModel:
    """See `Engine.load`."""
    for name in _CALLBACKS:
        if getattr(mujoco, f"get_{name}")() is not None:
            raise UserError(f'physics="mujoco" cannot call {name} from its threads; mujoco.set_{name}(None) removes it')
    return containers.load(mj)


def ignored_changes(shared: SharedModel) -> IgnoredChanges:
    """See `Engine.ignored_changes`."""
    return IgnoredChanges(
        fields=(), rows=ignored_fields.in_every_engine(shared) | ignored_fields.of_simple_bodies(shared.mj)
    )


def make_advance(shared: SharedModel, worlds: int, randomized: list[str]) -> Advance:
    """See `Engine.make_advance`."""
    shared.mj.vis.global_.bvactive = 0  # Else every substep clears a flag for each triangle, for a viewer's sake.
    step = _stepper(shared, worlds)

    def advance(count: int, state: State) -> State:
        leaves = {name: value for name, value in state._leaves.items() if name in batch.MODEL_FIELDS}
        inputs = {name: getattr(state.data, name) for name in fields.input_names(shared)}
        result = step(count, Request(state.diverged, state._remainder, leaves, inputs))
        data = fields.write_data(shared, state.data, result)
        return State(data, result.diverged, result.overflow, state._leaves, result.remainder)

    return advance


def _stepper(shared: SharedModel, worlds: int) -> Callable[[int, Request], Result]:
    if jax.default_backend() == "cpu":
        try:
            return library.Stepper(shared)
        except OSError as reason:
            warnings.warn(f'physics="mujoco" steps through Python, which is slower: {reason}', stacklevel=1)
    return callback.Stepper(shared, worlds)
