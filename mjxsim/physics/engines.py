"""What a Sim needs of each `physics=`. Nothing else asks which engine is in use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
from mujoco import mjx

from mjxsim.physics import in_jax, inert, native, warp
from mjxsim.physics.model import Shared
from mjxsim.physics.state import State

Advance = Callable[[Shared, int, State], State]  # by this many substeps


class Engine(NamedTuple):
    put: Callable[[mujoco.MjModel], tuple[mjx.Model, mjx.Data, dict[str, Any]]]
    inert: Callable[[Shared], inert.Inert]
    stepper: Callable[[Shared, int, list[str]], Advance]  # given the number of worlds, and the randomised fields


ENGINES = {
    "mjx": Engine(in_jax.put, inert.under_mjx, lambda shared, *_: in_jax.stepper(shared)),
    "mujoco": Engine(native.put, inert.under_mujoco, lambda shared, worlds, _: native.Stepper(shared, worlds).advance),
    "warp": Engine(warp.put, inert.under_warp, lambda shared, _, fields: warp.Stepper(shared, fields).advance),
}
