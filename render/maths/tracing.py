"""Finding out what a function reads, by tracing it."""

from collections.abc import Callable

import jax
from jax.interpreters import partial_eval
from jaxtyping import PyTree


def arguments_read(function: Callable[..., PyTree], *arguments: PyTree) -> tuple[PyTree, ...]:
    """Replace each array of the arguments by a bool: whether the result depends on it. Shapes will do for them."""
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    _, is_read = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return jax.tree.unflatten(jax.tree.structure(arguments), is_read)
