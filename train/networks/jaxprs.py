"""Replacing one of JAX's primitives throughout a function, such as the user's network, without changing its code."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
from jax.extend import core

Result = TypeVar("Result")
Replacement = Callable[..., jax.Array]  # takes an equation's parameters, as a dict, and then its operands


def replacing(
    primitive: core.Primitive, replacement: Replacement, function: Callable[..., Result]
) -> Callable[..., Result]:
    """Return the same function of pytrees of arrays, with `replacement` wherever it uses `primitive`."""

    def rewrite(value: Any) -> Any:
        """Rewrite a jaxpr, at any depth. Any other parameter is left as it is, and so is an untouched jaxpr."""
        if isinstance(value, core.Jaxpr):
            equations = [rewrite_equation(equation) for equation in value.eqns]
            return value if _same(equations, value.eqns) else value.replace(eqns=equations)
        if isinstance(value, core.ClosedJaxpr):
            jaxpr = rewrite(value.jaxpr)
            return value if jaxpr is value.jaxpr else value.replace(jaxpr=jaxpr)
        if type(value) is tuple and value and isinstance(value[0], core.ClosedJaxpr):  # the branches of a cond
            branches = tuple(map(rewrite, value))
            return value if _same(branches, value) else branches
        return value

    def rewrite_equation(equation: core.JaxprEqn) -> core.JaxprEqn:
        if equation.primitive is primitive:
            jitted = jax.jit(functools.partial(replacement, equation.params))
            (call,) = jax.make_jaxpr(jitted)(*(operand.aval for operand in equation.invars)).eqns
            return call.replace(invars=equation.invars, outvars=equation.outvars)
        params = {name: rewrite(value) for name, value in equation.params.items()}
        return equation if _same(params.values(), equation.params.values()) else equation.replace(params=params)

    @functools.wraps(function)
    def rewritten(*arguments: object) -> Result:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        results = core.jaxpr_as_fun(rewrite(traced))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return rewritten


def _same(new: Iterable[object], old: Iterable[object]) -> bool:
    return all(a is b for a, b in zip(new, old, strict=True))
