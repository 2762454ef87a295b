"""A small scene in which triangles, splats and a shadow all show, for trying a backend before it is trusted."""

import types
from typing import Any

import jax
import mujoco
import numpy as np

from render.splats import Splats
from render.view.inputs import _DATA

_XML = """<mujoco><worldbody><camera pos="0 0 2"/><light pos="1 0 3" dir="-0.3 0 -1"/>
<geom type="box" size="0.3 0.2 0.1" euler="20 30 10" rgba="0.9 0.5 0.2 1"/></worldbody></mujoco>"""
_SPLATS = 96


def trial(kind: Any, backend: str) -> np.ndarray:
    """Colours of two worlds, as `kind`, the Renderer class, draws them."""
    model, rng = mujoco.MjModel.from_xml_string(_XML), np.random.default_rng(0)
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    fields = (
        rng.normal([0, 0, -0.2], [0.5, 0.4, 0.2], (_SPLATS, 3)),
        np.tile([1, 0, 0, 0], (_SPLATS, 1)),
        rng.uniform(0.03, 0.3, (_SPLATS, 3)),
        rng.uniform(0.5, 1, _SPLATS),
        rng.normal(0, 1, (_SPLATS, 1, 3)),
    )
    splats = {"world": Splats(*jax.tree.map(np.float32, fields))}
    renderer = kind(model, splats, width=24, height=12, outputs=("color",), backend=backend)
    poses = {name: getattr(data, name) for name in _DATA}

    def draw(renderer: Any, shift: jax.Array) -> Any:
        return renderer(model, types.SimpleNamespace(**poses | {"cam_xpos": data.cam_xpos + shift})).color

    return np.asarray(jax.jit(jax.vmap(draw, (None, 0)))(renderer, np.array([0, 0.2], np.float32)))
