"""What vmap does to a draw: it gathers the worlds, at any depth of nesting, and leaves the scene shared."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

# each(bind, worlds) draws a batch. `worlds` has a leading axis, and bind(one of them) gives that world's arguments.
Each = Callable[[Callable[[Any], Any], Any], Any]


def over_worlds(one: Callable[..., Any], each: Each, *arguments: Any) -> Any:
    """`one(*arguments)`, which under any number of vmaps becomes one call of `each`."""
    leaves, tree = jax.tree.flatten(arguments)

    def call(shape: tuple[int, ...], owned: list[bool], leaves: Any) -> Any:
        """Leaves that are `owned` have a leading axis, which is `shape` flattened."""

        @jax.custom_batching.custom_vmap
        def draw(*leaves: Any) -> Any:
            def bind(own: Any) -> Any:
                return jax.tree.unflatten(tree, [a if b is None else b for a, b in zip(leaves, own, strict=True)])

            if not shape:
                return one(*jax.tree.unflatten(tree, leaves))
            return each(bind, [leaf if flag else None for leaf, flag in zip(leaves, owned, strict=True)])

        @draw.def_vmap
        def _(size: int, mapped: list[bool], *leaves: Any) -> tuple[Any, Any]:
            inner = shape[0] if shape else 1

            def merge(leaf: Any, is_mapped: bool, is_owned: bool) -> Any:
                if not is_mapped and not is_owned:
                    return leaf
                leaf = leaf if is_mapped else leaf[None]
                leaf = leaf if is_owned else leaf[:, None]
                return jnp.broadcast_to(leaf, (size, inner, *leaf.shape[2:])).reshape(size * inner, *leaf.shape[2:])

            flags = [a or b for a, b in zip(mapped, owned, strict=True)]
            flat = call((size * inner,), flags, list(map(merge, leaves, mapped, owned)))
            results = jax.tree.map(lambda x: x.reshape(size, *shape, *x.shape[1:]), flat)
            return results, jax.tree.map(lambda _: True, results)

        return draw(*leaves)

    return call((), [False] * len(leaves), leaves)
