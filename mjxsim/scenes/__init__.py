"""Built-in scenes, which need no download."""

from collections.abc import Callable
from pathlib import Path

import mujoco

import render
from mjxsim.scenes import room

Source = tuple[mujoco.MjSpec, dict[str, render.Splats]]


def _spec(file: str) -> mujoco.MjSpec:
    return mujoco.MjSpec.from_file(str(Path(__file__).with_name(file)))


def _tabletop() -> Source:
    return _spec("tabletop.xml"), {"room": room.room()}


def _tabletop_splat_bottle() -> Source:
    spec, splats = _tabletop()
    for name in ("bottle", "bottle_shoulder", "bottle_cap"):
        spec.delete(spec.geom(name))
    spec.body("bottle").add_site(name="bottle", group=5)
    return spec, splats | {"bottle": room.bottle()}


BUILT_IN: dict[str, Callable[[], Source]] = {
    "tabletop": _tabletop,
    "tabletop_splat_bottle": _tabletop_splat_bottle,
    "room": lambda: (_spec("room.xml"), {"room": room.room()}),
    "cartpole": lambda: (_spec("cartpole.xml"), {}),
}
