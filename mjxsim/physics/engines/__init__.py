"""What a Sim needs of each `physics=`. Nothing else asks which engine is in use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
from mujoco import mjx

from mjxsim.physics import ignored as inert
from mjxsim.physics.engines import in_jax, native, warp
from mjxsim.physics.model import SharedModel
from mjxsim.physics.state import State

Advance = Callable[[SharedModel, int, State], State]  # by this many substeps


class Engine(NamedTuple):
    put: Callable[[mujoco.MjModel], tuple[mjx.Model, mjx.Data, dict[str, Any]]]
    inert: Callable[[SharedModel], inert.Inert]
    stepper: Callable[[SharedModel, int, list[str]], Advance]  # given the number of worlds, and the randomised fields


ENGINES = {
    "mjx": Engine(in_jax.put, inert.under_mjx, lambda shared, *_: in_jax.stepper(shared)),
    "mujoco": Engine(native.put, inert.under_mujoco, lambda shared, worlds, _: native.Stepper(shared, worlds).advance),
    "warp": Engine(warp.put, inert.under_warp, lambda shared, _, fields: warp.Stepper(shared, fields).advance),
}
