"""Showing a policy other pictures than those that it learned from: black ones, or true ones."""

import jax
import jax.numpy as jnp

import mjxsim
import render
from render.options import for_true_pictures


def with_pictures(env: mjxsim.Env, blind: bool, lod: bool) -> mjxsim.Env:
    """Return the same episodes. Without `lod`, the cameras draw true pictures.

    With `blind`, the frames themselves are black, so that nothing which a task works out from them shows the scene.
    """
    if not lod:
        model = env.sim.scene.model
        env = env.seen_through({name: for_true_pictures(model, own) for name, own in env.task.cameras.items()})
    if not blind:
        return env
    cameras = {name: jax.tree_util.Partial(_black_frame, renderer) for name, renderer in env.cameras.items()}
    return env.replace(cameras=cameras)  # type: ignore[arg-type]


def _black_frame(
    renderer: render.Renderer, model: object, data: object, look: render.Look | None = None
) -> render.Frame:
    return jax.tree.map(jnp.zeros_like, renderer(model, data, look))
