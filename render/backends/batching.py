"""What vmap does to a draw: it gathers the worlds, at any depth of nesting, and never copies the scene."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

from render.scene import Scene
from render.view.types import Layer

World = TypeVar("World")


def over_worlds(draw_batch: Callable[[Scene, World], Layer], scene: Scene, world: World) -> Layer:
    """Draw one world, such that any number of vmaps become one call of `draw_batch`.

    Args:
        draw_batch: Takes the scene, and `world` with a leading worlds axis on every array.
        scene: What the worlds share. A vmap over it draws its scenes in turn.
        world: A pytree of one world's arrays.
    """

    @jax.custom_batching.custom_vmap
    def draw(scene: Scene, worlds: World) -> Layer:
        return draw_batch(scene, worlds)

    @draw.def_vmap
    def draw_mapped(size: int, mapped: list, scene: Scene, worlds: World) -> tuple[Layer, Layer]:
        scene_mapped, worlds_mapped = mapped

        def broadcast(array: jax.Array, is_mapped: bool) -> jax.Array:
            return array if is_mapped else jnp.broadcast_to(array, (size, *array.shape))

        def draw_scene(index: jax.Array) -> Layer:
            own = jax.tree.map(lambda x, is_mapped: x[index] if is_mapped else x, scene, scene_mapped)
            return draw(own, jax.tree.map(lambda x: x[index], worlds))

        worlds = jax.tree.map(broadcast, worlds, worlds_mapped)
        if any(jax.tree.leaves(scene_mapped)):
            layers = jax.lax.map(draw_scene, jnp.arange(size))
        else:
            inner = jax.tree.leaves(worlds)[0].shape[1]
            merged = draw(scene, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), worlds))
            layers = jax.tree.map(lambda x: x.reshape(size, inner, *x.shape[1:]), merged)
        return layers, jax.tree.map(lambda _: True, layers)

    layers = draw(scene, jax.tree.map(lambda x: x[None], world))
    return jax.tree.map(lambda x: x[0], layers)
